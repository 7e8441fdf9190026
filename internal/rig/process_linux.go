package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const roleVariable = "DARTER_TEST_ROLE"

// A Role is a part of a test that is played by another process.
type Role struct {
	t    *testing.T
	name string
}

// Declare defines a role. Its process runs the same test up to this call, runs
// play in place of the rest, and ends. So a test declares its roles before it does
// anything else, and a role that starts another is declared after it.
func Declare(t *testing.T, name string, play func(parent *Pipe)) Role {
	if os.Getenv(roleVariable) == name {
		parent := newPipe(t, inherited(3), inherited(4))
		parent.Signal()
		play(parent)
		runtime.KeepAlive(parent) // or a collection would close it, and the parent think the role over
		t.SkipNow()               // which keeps a failure
	}
	return Role{t, name}
}

func inherited(fd int) *os.File {
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true) // for deadlines, which report it if this fails
	return os.NewFile(uintptr(fd), "parent")
}

// An Option changes how a process is started.
type Option func(*exec.Cmd)

// A Process is a child that plays a role. When the test ends it is waited for,
// and must have passed, unless it was killed.
type Process struct {
	*Pipe
	name   string
	cmd    *exec.Cmd
	output bytes.Buffer
	killed bool
}

// Start starts a process, and returns once it is playing the role.
func (r Role) Start(options ...Option) *Process {
	r.t.Helper()
	return r.StartBy((*exec.Cmd).Start, options...)
}

// StartBy is Start by way of a function that starts commands, such as that of a host of package netlab.
func (r Role) StartBy(start func(*exec.Cmd) error, options ...Option) *Process {
	t := r.t
	t.Helper()
	childIn, out, err := os.Pipe()
	Check(t, err)
	in, childOut, err := os.Pipe()
	Check(t, err)
	p := &Process{Pipe: newPipe(t, in, out), name: r.name}

	// Another user can run the binary by this name, though not by its path.
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	var timeout time.Duration // that of the test, which a long run raises
	if deadline, ok := t.Deadline(); ok {
		timeout = time.Until(deadline) + Patience
	}
	p.cmd = exec.Command("/proc/self/exe", "-test.run="+pattern, "-test.timeout="+timeout.String())
	p.cmd.Env = append(os.Environ(), roleVariable+"="+r.name, "GORACE=atexit_sleep_ms=0")
	p.cmd.ExtraFiles = []*os.File{childIn, childOut}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	for _, option := range options {
		option(p.cmd)
	}
	Check(t, start(p.cmd), childIn.Close(), childOut.Close())
	t.Cleanup(func() {
		if t.Failed() {
			if p.end(time.Second); p.output.Len() > 0 || !p.killed && !p.cmd.ProcessState.Exited() {
				t.Logf("%s ended with %v, and had said:\n%s", p.name, p.cmd.ProcessState, &p.output)
			}
		} else {
			p.Wait()
		}
	})
	p.Await() // a child that never found its role would seem to pass
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Freeze stops the process, and returns once all of its threads have stopped.
func (p *Process) Freeze() {
	p.t.Helper()
	Check(p.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	var err error = unix.EINTR
	for err == unix.EINTR {
		err = unix.Waitid(unix.P_PID, p.PID(), new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
	}
	Check(p.t, err)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() {
	p.t.Helper()
	Check(p.t, p.cmd.Process.Signal(syscall.SIGCONT))
}

// Kill ends the process with SIGKILL, and waits until it is gone.
func (p *Process) Kill() {
	p.t.Helper()
	Check(p.t, p.cmd.Process.Kill())
	p.end(Patience)
	if p.killed = p.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; !p.killed {
		p.t.Fatalf("%s had ended before it was killed: %v", p.name, p.cmd.ProcessState)
	}
}

// Wait closes the pipe, lets the process finish, and fails the test if it failed.
func (p *Process) Wait() {
	p.t.Helper()
	if p.cmd.ProcessState != nil {
		return
	}
	if p.end(4 * Patience); !p.cmd.ProcessState.Success() {
		p.t.Errorf("%s failed: %v\n%s", p.name, p.cmd.ProcessState, &p.output)
		p.output.Reset()
	}
}

func (p *Process) end(grace time.Duration) {
	if p.cmd.ProcessState != nil {
		return
	}
	// These fail only if the process is gone, and Wait's verdict is in ProcessState.
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	_ = p.out.Close()
	defer time.AfterFunc(grace, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	_ = p.cmd.Wait()
	_ = p.in.Close()
}

// A Pipe carries small values between a parent and a child.
type Pipe struct {
	t       *testing.T
	in, out *os.File
	decoder *json.Decoder
}

func newPipe(t *testing.T, in, out *os.File) *Pipe { return &Pipe{t, in, out, json.NewDecoder(in)} }

// Tell sends a value, for the other end to Hear.
func Tell[T any](p *Pipe, value T) {
	p.t.Helper()
	Check(p.t, json.NewEncoder(p.out).Encode(value))
}

// Hear waits for the other end's next value.
func Hear[T any](p *Pipe) (value T) {
	p.t.Helper()
	Check(p.t, p.in.SetReadDeadline(time.Now().Add(patienceHere())))
	if err := p.decoder.Decode(&value); err != nil {
		p.t.Fatalf("no word from the other process: %v", err)
	}
	return value
}

// Signal ends the other end's next Await.
func (p *Pipe) Signal() {
	p.t.Helper()
	Tell(p, struct{}{})
}

// Await waits for a Signal.
func (p *Pipe) Await() {
	p.t.Helper()
	Hear[struct{}](p)
}

// More waits, however long, until the other process says something or has finished, and reports which.
func (p *Pipe) More() bool {
	p.t.Helper()
	Check(p.t, p.in.SetReadDeadline(time.Time{}))
	if p.decoder.More() {
		return true
	}
	if _, err := p.decoder.Token(); !errors.Is(err, io.EOF) {
		p.t.Fatalf("no word from the other process: %v", err)
	}
	return false
}

// Linger waits until the other process has finished with this one.
func (p *Pipe) Linger() {
	if p.t.Helper(); p.More() {
		p.t.Error("the other process said more than this one hears")
	}
}

// Alone runs the rest of a test in a process of its own.
func Alone(t *testing.T, test func(), options ...Option) {
	t.Helper()
	Declare(t, "alone", func(*Pipe) { test() }).Start(options...).Wait()
}
