//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// An actor is a program on a stage.
type actor struct {
	stage
	line      string // what messages call it
	scratch   string // its working directory
	env       []string
	libraries []string // all that it must load of Darter's and of DAT's
	cmd       *exec.Cmd
	ended     chan struct{}
}

// cast returns an actor that has yet to be launched.
func (s stage) cast(line string) *actor {
	scratch, err := os.MkdirTemp(s.folder, "actor")
	rig.Check(s.t, err, os.Chmod(scratch, 0o777))
	env := []string{"PATH=/usr/bin:/bin", "LD_DEBUG=libs", "LD_DEBUG_OUTPUT=" + filepath.Join(scratch, "loader")}
	return &actor{stage: s, line: line, scratch: scratch, env: env, ended: make(chan struct{})}
}

// launch starts a command that can't outlive patience, or the test.
func (a *actor) launch(args []string) *actor {
	t := a.t
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	a.cmd = asStranger(ctx, t, args)
	output, err := os.Create(filepath.Join(a.scratch, "output"))
	rig.Check(t, err)
	a.cmd.Dir, a.cmd.Env, a.cmd.Stdout, a.cmd.Stderr = a.scratch, a.env, output, output
	rig.Check(t, a.cmd.Start(), output.Close())
	go func() {
		_ = a.cmd.Wait() // the verdict is in ProcessState
		close(a.ended)
	}()
	t.Cleanup(func() {
		cancel()
		if <-a.ended; t.Failed() {
			t.Logf("%s: %v\n%s", a.line, a.cmd.ProcessState, a.read("output"))
		}
	})
	return a
}

func (a *actor) read(name string) string {
	content, err := os.ReadFile(filepath.Join(a.scratch, name))
	rig.Check(a.t, err)
	return string(content)
}

// await returns once a server is ready.
func (a *actor) await(ready func() bool) *actor {
	a.t.Helper()
	rig.Eventually(a.t, a.line+" is ready", func() bool {
		select {
		case <-a.ended:
			a.t.Fatalf("%s has ended too soon", a.line)
		default:
		}
		return ready()
	})
	return a
}

func (a *actor) awaitLine(part string) *actor {
	return a.await(func() bool { return strings.Contains(a.read("output"), part) })
}

// awaitPort waits for a TCP listener.
func (a *actor) awaitPort(port int) *actor {
	listening := regexp.MustCompile(fmt.Sprintf(":%04X 0+:0000 0A ", port))
	return a.await(func() bool {
		tcp6, _ := os.ReadFile("/proc/self/net/tcp6") // which a kernel may lack
		return listening.Match(tcp6) || listening.MatchString(rig.ProcFile(a.t, os.Getpid(), "net/tcp"))
	})
}

// expect waits for the program to pass, and checks whose libraries it had.
func (a *actor) expect(patterns ...string) {
	a.t.Helper()
	if <-a.ended; !a.cmd.ProcessState.Success() {
		a.t.Fatalf("%s failed", a.line)
	}
	judge(a.t, a.line, a.read("output"), patterns...)
	var loaded []string
	for _, match := range initialised.FindAllStringSubmatch(a.read(fmt.Sprint("loader.", a.cmd.Process.Pid)), -1) {
		if filepath.Dir(match[1]) != filepath.Join(a.folder, "lib") {
			loaded = append(loaded, "their "+match[2])
		} else {
			loaded = append(loaded, "our "+match[2])
		}
	}
	slices.Sort(loaded)
	if loaded, want := slices.Compact(loaded), slices.Sorted(slices.Values(a.libraries)); !slices.Equal(loaded, want) {
		a.t.Fatalf("%s loaded %q, want %q", a.line, loaded, want)
	}
}

var (
	initialised = regexp.MustCompile(`calling init: (\S*/(libda(?:t|pl|rter)[\w-]*)\.so\S*)`)
	// chatter matches the lines of Darter's log that aren't warnings.
	chatter = regexp.MustCompile(`time=\S+ level=(DEBUG|INFO) .*\n`)
	// complaint matches what the programs say when they fail or leave something out, whatever their exit status.
	complaint = regexp.MustCompile(`(?im)^.*(\berr(or)?\b|fail|skipping|disable |unexpected [^=]|unimplemented|cannot|could(n't| not)|mismatch|\bbad\b|retrying|invalid|unable).*$`)
)

// judge checks that a program has said all that it should, and has no complaint.
func judge(t *testing.T, who, output string, patterns ...string) {
	t.Helper()
	output = chatter.ReplaceAllString(output, "")
	if line := complaint.FindString(output); line != "" {
		t.Fatalf("%s said %q", who, line)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Fatalf("%s didn't say %q", who, pattern)
		}
	}
}
