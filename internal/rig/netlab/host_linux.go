package netlab

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// The main thread can't end, so no host may get it.
func init() { runtime.LockOSThread() }

// A Host is a network namespace, and a thread in it. It is safe for concurrent use.
type Host struct {
	thread int
	calls  chan func()
}

// NewHost returns a host that has only its loopback interface. The caller must close it.
func NewHost() (*Host, error) {
	h := &Host{calls: make(chan func())}
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		for call := range h.calls {
			call()
		}
	}()
	err := h.Do(func() error {
		h.thread = syscall.Gettid()
		return os.NewSyscallError("unshare", syscall.Unshare(syscall.CLONE_NEWNET))
	})
	if err == nil {
		_, err = h.IP("link set lo up")
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close kills the host's programs. No other call may overlap or follow it.
func (h *Host) Close() { close(h.calls) }

// Path returns that of the namespace.
func (h *Host) Path() string { return fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), h.thread) }

// Do calls f on the host's thread. The sockets that it opens are the host's, wherever they are used later.
func (h *Host) Do(f func() error) error {
	result := make(chan error)
	h.calls <- func() { result <- f() }
	return <-result
}

// Start starts a program on the host.
func (h *Host) Start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return h.Do(cmd.Start)
}

// Run runs one to its end, and returns what it printed. An error includes that.
func (h *Host) Run(cmd *exec.Cmd) (string, error) {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	err := h.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", cmd.Args, err, &output)
	}
	return output.String(), err
}

// Serve starts one, and returns what it prints up to the first line that has ready in it, and a reader of the rest.
func (h *Host) Serve(cmd *exec.Cmd, ready string) (string, *bufio.Reader, error) {
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if cmd.Stderr == nil {
		cmd.Stderr = cmd.Stdout
	}
	if err := h.Start(cmd); err != nil {
		return "", nil, err
	}
	for output, said := bufio.NewReader(pipe), ""; ; {
		line, err := output.ReadString('\n')
		if said += line; strings.Contains(line, ready) {
			return said, output, nil
		}
		if errors.Is(err, io.EOF) {
			err = cmd.Wait()
			return said, nil, errors.Join(fmt.Errorf("%q ended, and had said %q", cmd.Args, said), err)
		} else if err != nil {
			return said, nil, err
		}
	}
}

// IP configures the host, by one command of ip a line.
func (h *Host) IP(script string) (string, error) {
	program := "ip"
	if _, err := exec.LookPath(program); err != nil {
		program = "/usr/sbin/ip"
	}
	cmd := exec.Command(program, "-details", "-batch", "-")
	cmd.Stdin = strings.NewReader(script + "\n")
	return h.Run(cmd)
}

// Cable joins two hosts by a veth, which has that name on this one and is eth0 on the other. It returns once that carries.
func (h *Host) Cable(ctx context.Context, name string, other *Host, mtu int) error {
	_, err := h.IP(fmt.Sprintf("link add %s up mtu %d type veth peer name eth0 mtu %[2]d netns %s", name, mtu, other.Path()))
	if err == nil {
		_, err = other.IP("link set eth0 up")
	}
	for host, end := range map[*Host]string{h: name, other: "eth0"} {
		for state := ""; err == nil && !strings.Contains(state, "state UP"); time.Sleep(time.Millisecond) {
			state, err = host.IP("link show " + end)
			err = errors.Join(err, ctx.Err())
		}
	}
	return err
}
