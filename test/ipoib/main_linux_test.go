package ipoib

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// programVariable names the command, for the tests' own processes too.
const programVariable = "DARTER_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) == "" {
		dir, err := os.MkdirTemp("", "darter-test-")
		if err != nil {
			panic(err)
		}
		defer func() { _ = os.RemoveAll(dir) }()
		program := filepath.Join(dir, "darter")
		if err := errors.Join(rig.BuildCommand(program), os.Setenv(programVariable, program)); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func darter(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Getenv(programVariable), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// inLab runs the rest of a test as the root of a user namespace, on a network that starts empty.
func inLab(t *testing.T, test func()) {
	t.Helper()
	t.Parallel()
	for _, tool := range []string{"ping", "iperf3"} {
		if _, err := exec.LookPath(tool); err != nil {
			rig.Lacking(t, "the command "+tool, err)
		}
	}
	device, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0)
	if err != nil {
		rig.Lacking(t, "TUN devices", err)
	}
	rig.Check(t, device.Close())
	rig.DependOnCommand(t)
	rig.InOwnNetwork(t, func() {
		runtime.LockOSThread() // a command dies with the thread that has started it, so no host may get this one
		test()
	})
}

// onEach runs a test in a lab of each transport.
func onEach(t *testing.T, test func(*testing.T, *lab)) {
	rig.Each(t, []string{"roce", "shm"}, func(t *testing.T, transport string) {
		inLab(t, func() { test(t, newLab(t, transport)) })
	})
}
