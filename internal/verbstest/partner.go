package verbstest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"
)

// partnerVariable names, in a started process, the configuration to serve.
const partnerVariable = "DARTER_VERBSTEST_PARTNER"

// A partner plays the targets. It is started at the first case and kept for the
// next, unless it crashes or hangs.
type partner struct {
	config Config
	start  func(Config) (_ *link, wait func() error, _ error)
	link   *link
	wait   func() error
}

func (p *partner) play(c testCase) (err error) {
	if p.link == nil {
		if p.link, p.wait, err = p.start(p.config); err != nil {
			return fmt.Errorf("start the second side: %w", err)
		}
	}
	p.link.send(message{Case: c.name})
	failures, err := perform(p.config, p.link, true, c.initiator)
	if err != nil {
		return errors.Join(failures, err, p.dismiss())
	}
	return failures
}

func (p *partner) dismiss() error {
	if p.link == nil {
		return nil
	}
	err := errors.Join(p.link.out.Close(), p.wait())
	p.link = nil
	if err != nil {
		return fmt.Errorf("the second side: %w", err)
	}
	return nil
}

func startGoroutine(config Config) (*link, func() error, error) {
	fromPartner, toLead := io.Pipe()
	fromLead, toPartner := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- errors.Join(serve(config, newLink(fromLead, toLead)), toLead.Close()) }()
	return newLink(fromPartner, toPartner), func() error { return <-done }, nil
}

func startProcess(config Config) (*link, func() error, error) {
	if _, started := os.LookupEnv(partnerVariable); started {
		// Going on would start processes without end.
		fmt.Fprintln(os.Stderr, "verbstest: the program must call Serve before Run")
		os.Exit(1)
	}
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), partnerVariable+"="+config.Name)
	cmd.Stderr = os.Stderr
	toPartner, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	fromPartner, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	return newLink(fromPartner, toPartner), func() error {
		defer time.AfterFunc(hangTimeout, func() { _ = cmd.Process.Kill() }).Stop()
		return cmd.Wait()
	}, nil
}

// serve plays the targets that the lead asks for, until it hangs up.
func serve(config Config, l *link) error {
	cases := allCases()
	for m := range l.in {
		i := slices.IndexFunc(cases, func(c testCase) bool { return c.name == m.Case })
		if i < 0 {
			return fmt.Errorf("no case is named %q", m.Case)
		}
		if _, err := perform(config, l, false, cases[i].target); err != nil {
			return err
		}
	}
	return nil
}

// A message starts a case, carries a value, or ends a phase.
type message struct {
	Case    string          `json:",omitempty"`
	Value   json.RawMessage `json:",omitempty"`
	Done    bool            `json:",omitempty"`
	Failure string          `json:",omitempty"`
}

// linkDepth is how many messages one side can be ahead of the other.
const linkDepth = 1024

// A link is the channel between the sides.
type link struct {
	in  chan message // closed when the other end is gone
	out io.WriteCloser
}

func newLink(in io.Reader, out io.WriteCloser) *link {
	l := &link{in: make(chan message, linkDepth), out: out}
	go func() {
		defer close(l.in)
		for decoder := json.NewDecoder(in); ; {
			var m message
			if decoder.Decode(&m) != nil {
				return
			}
			l.in <- m
		}
	}()
	return l
}

// send ignores errors, because a broken link shows as the closing of l.in.
func (l *link) send(m message) { _ = json.NewEncoder(l.out).Encode(m) }
