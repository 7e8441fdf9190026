package selftest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

const (
	// outsideChecks names a failure that belongs to no case.
	outsideChecks = "suite"
	// maxOutput is how much is kept of what a worker prints. A crash gives its cause first.
	maxOutput = 8 << 10
	// maxCrashes is how many it takes to give up on a device.
	maxCrashes = 5
	// partnerPatience is how long the suite's second process may outlast a worker.
	partnerPatience = 2 * time.Second
)

// A supervisor gathers what one worker finds.
type supervisor struct {
	result   *Result
	observer Observer
	running  string // the check under way
	output   transcript
}

// supervise runs the checks of a device, with a new worker after each crash.
func supervise(ctx context.Context, r *Result, match *regexp.Regexp, observer Observer) {
	j := job{Device: r.Device, Match: match}
	for crashes := 1; ; crashes++ {
		s := &supervisor{result: r, observer: observer}
		err := s.run(ctx, j)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			r.Output = s.output.String()
			return
		}
		last := s.running == "" || crashes == maxCrashes
		reason := fmt.Sprintf("the process ended: %v", err)
		if last {
			reason += "; no further check was run"
		}
		s.record(Check{cmp.Or(s.running, outsideChecks), Failed, strings.TrimSpace(reason + "\n" + s.output.String())})
		if last {
			return
		}
		j.After = r.Checks[len(r.Checks)-1].Name
	}
}

func (s *supervisor) run(ctx context.Context, j job) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(j)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	cmd.Stderr, cmd.WaitDelay = &s.output, partnerPatience
	if _, err := cmd.StdinPipe(); err != nil { // it closes when this process ends, however that is
		return err
	}
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	for lines := bufio.NewReader(events); ; {
		line, err := lines.ReadBytes('\n')
		if s.handle(line); err != nil {
			return cmd.Wait()
		}
	}
}

func (s *supervisor) handle(line []byte) {
	var e event
	switch err := json.Unmarshal(line, &e); {
	case err != nil: // a library's
		_, _ = s.output.Write(line)
	case e.Unusable != "" && s.result.Description != nil:
		s.record(Check{outsideChecks, Failed, "after the crash: " + e.Unusable})
	case e.Unusable != "":
		s.result.Reason = e.Unusable
	case e.Opened != nil && s.result.Description == nil:
		s.result.Description = e.Opened
		s.observer.Opened(s.result)
	case e.Starting != "":
		s.running = e.Starting
		s.observer.Starting(e.Starting)
	case e.Checked != nil:
		s.record(*e.Checked)
	}
}

func (s *supervisor) record(c Check) {
	s.running, s.result.Checks = "", append(s.result.Checks, c)
	s.observer.Checked(c)
}

// A transcript keeps the start of what is written to it, from any goroutine.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[:min(len(p), maxOutput-len(t.text))]...)
	return len(p), nil
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.text))
}
