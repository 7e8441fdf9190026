//go:build linux

package copy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// programVariable names the command, once the tests are in their own namespaces.
const programVariable = "DARTER_TEST_PROGRAM"

// lack is why there are no namespaces.
var lack error

// TestMain builds the command, and runs the tests as the root of a user namespace.
func TestMain(m *testing.M) {
	if os.Getenv(programVariable) == "" {
		_ = os.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
		output, err := unshared("sh", "-c", "nsenter --version && ip link add type veth").CombinedOutput()
		if err == nil {
			os.Exit(buildAndRerun())
		}
		lack = fmt.Errorf("%w %s", err, output)
	}
	m.Run()
}

func unshared(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

func buildAndRerun() int {
	dir, err := os.MkdirTemp("", "darter-test-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	program := filepath.Join(dir, "darter")
	cmd := unshared("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), programVariable+"="+program, "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err = rig.BuildCommand(program); err == nil {
		err = cmd.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// A host is a network namespace, which lasts as long as its test.
type host struct {
	t   *testing.T
	pid int // of a process that holds it
}

const farAddress = "10.1.0.2"

// twoHosts returns the ends of a virtual cable.
func twoHosts(t *testing.T) (near, far host) {
	t.Helper()
	return cabledHosts(t, func(hosts [2]host) {
		hosts[0].ip(fmt.Sprintf("link add eth0 type veth peer name eth0 netns %d\n", hosts[1].pid))
	})
}

// cabledHosts returns two hosts, once lay has given each an eth0.
func cabledHosts(t *testing.T, lay func([2]host)) (near, far host) {
	t.Helper()
	if lack != nil {
		lacking := t.Skipf
		if os.Getenv("CI") == "true" {
			lacking = t.Fatalf
		}
		lacking("this host lacks ip, nsenter, or user namespaces with veth devices: %v", lack)
	}
	rig.DependOnCommand(t)
	near, far = newHost(t), newHost(t)
	const configure = "address add %s/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
	lay([2]host{near, far})
	near.ip(fmt.Sprintf(configure, "10.1.0.1"))
	far.ip(fmt.Sprintf(configure, farAddress))
	for _, h := range []host{near, far} {
		rig.Eventually(t, "the cable carries", func() bool { return strings.Contains(h.ip("link show eth0\n"), "state UP") })
	}
	return near, far
}

func newHost(t *testing.T) host {
	holder := exec.CommandContext(t.Context(), "sleep", "3600")
	holder.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Cloneflags: syscall.CLONE_NEWNET}
	rig.Check(t, holder.Start())
	t.Cleanup(func() { _ = holder.Wait() })
	return host{t, holder.Process.Pid}
}

func (h host) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(h.t.Context(), 8*time.Minute)
	h.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{fmt.Sprintf("--net=/proc/%d/ns/net", h.pid)}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (h host) ip(script string) string {
	h.t.Helper()
	cmd := h.command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(script)
	output, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("ip: %v\n%s", err, output)
	}
	return string(output)
}

// A process is a run of darter.
type process struct {
	*exec.Cmd
	t      *testing.T
	output *bufio.Reader
}

func (h host) darter(args ...string) *process {
	h.t.Helper()
	cmd := h.command(append([]string{os.Getenv(programVariable)}, args...)...)
	output, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	rig.Check(h.t, errors.Join(err, cmd.Start()))
	h.t.Cleanup(func() { _ = cmd.Wait() })
	return &process{cmd, h.t, bufio.NewReader(output)}
}

// recv starts a receiver at the default address, and returns once it listens.
func (h host) recv(args ...string) *process {
	h.t.Helper()
	p := h.darter(append([]string{"recv"}, args...)...)
	if line, err := p.output.ReadString('\n'); !strings.HasPrefix(line, "listening on ") {
		h.t.Fatalf("recv said %q, %v", line, err)
	}
	return p
}

// want waits for the process to end with a status, having said each part.
func (p *process) want(status int, parts ...string) {
	p.t.Helper()
	output, _ := io.ReadAll(p.output)
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Fatalf("%q: %v, want status %d\n%s", p.Args[3:], err, status, output)
	}
	p.t.Logf("%s: %s", p.Args[3], output)
	for _, part := range parts {
		if !strings.Contains(string(output), part) {
			p.t.Errorf("%s didn't say %q", p.Args[3], part)
		}
	}
}
