package cluster

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// An agent is a process of darter agent. When the test ends it gets SIGTERM, and must then exit with 0.
type agent struct {
	*exec.Cmd
	stdout *bufio.Reader
	stop   func() // signals it once, and doesn't wait
}

// startAgent starts a command that runs an agent in the end.
func startAgent(t *testing.T, cmd *exec.Cmd) *agent {
	t.Helper()
	stdout, err := cmd.StdoutPipe()
	rig.Check(t, err)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	rig.Check(t, cmd.Start())
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGCONT)
		_ = cmd.Process.Signal(syscall.SIGTERM)
	})
	t.Cleanup(func() {
		stop()
		defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		if err := cmd.Wait(); err != nil {
			t.Errorf("an agent: %v\n%s", err, &stderr)
		}
	})
	return &agent{cmd, bufio.NewReader(stdout), stop}
}

// awaitAddress returns where the agent listens, once it does.
func (a *agent) awaitAddress(t *testing.T) string {
	t.Helper()
	line, err := a.stdout.ReadString('\n')
	rig.Check(t, err)
	return strings.TrimSpace(strings.TrimPrefix(line, "listening at "))
}

// localAgent starts an agent on loopback, and returns its address.
func localAgent(t *testing.T, args ...string) string {
	t.Helper()
	args = append([]string{"agent", "--listen", "127.0.0.1:0"}, args...)
	return startAgent(t, exec.Command(os.Getenv(programVariable), args...)).awaitAddress(t)
}
