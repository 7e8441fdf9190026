package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// Unshared starts a process in new namespaces, as the root of a new user namespace.
func Unshared(namespaces uintptr) Option {
	return func(cmd *exec.Cmd) {
		if cmd.SysProcAttr == nil {
			cmd.SysProcAttr = new(syscall.SysProcAttr)
		}
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | namespaces
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
}

// OwnNetwork is for the child of an unshared process, which can then link the two.
func OwnNetwork(cmd *exec.Cmd) { cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET }

// NeedNamespaces checks that a command succeeds in new namespaces.
func NeedNamespaces(t *testing.T, what string, namespaces uintptr, probe *exec.Cmd) {
	t.Helper()
	Unshared(namespaces)(probe)
	if output, err := probe.CombinedOutput(); err != nil {
		Lacking(t, what, fmt.Errorf("%w %s", err, output))
	}
}

func ipCommand(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	for _, name := range []string{"ip", "/usr/sbin/ip", "/sbin/ip"} {
		if path, err := exec.LookPath(name); err == nil {
			cmd := exec.Command(path, "-batch", "-")
			cmd.Stdin = strings.NewReader(strings.TrimSpace(script) + "\n")
			return cmd
		}
	}
	Lacking(t, "the command ip, of iproute2", exec.ErrNotFound)
	return nil
}

// NeedNetworks checks that an unshared process can build networks.
func NeedNetworks(t *testing.T) {
	t.Helper()
	NeedNamespaces(t, "user namespaces with veth and bridge devices", syscall.CLONE_NEWNET,
		ipCommand(t, "link add type veth\nlink add type bridge"))
}

// InOwnNetwork runs the rest of a test in a network namespace that starts empty.
func InOwnNetwork(t *testing.T, test func()) {
	t.Helper()
	host := Declare(t, "host", func(*Pipe) { test() })
	NeedNetworks(t)
	host.Start(Unshared(syscall.CLONE_NEWNET)).Wait()
}

// IP configures this process's network namespace, by one command of ip a line.
func IP(t *testing.T, script string) {
	t.Helper()
	if output, err := ipCommand(t, script).CombinedOutput(); err != nil {
		t.Fatalf("ip: %v\n%s", err, output)
	}
}

// AwaitCarrier waits for interfaces to run, which comes a little after "up".
func AwaitCarrier(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		Eventually(t, name+" runs", func() bool {
			link, err := net.InterfaceByName(name)
			return err == nil && link.Flags&net.FlagRunning != 0
		})
	}
}
