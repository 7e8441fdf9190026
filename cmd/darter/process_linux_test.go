package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"golang.org/x/sys/unix"
)

const longRun = "bench --duration 1m --op write --mode latency "

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// procFiles returns the contents of those files that match and still exist.
func procFiles(format string, pid int) []string {
	paths, _ := filepath.Glob(fmt.Sprintf(format, pid))
	var contents []string
	for _, path := range paths {
		if content, err := os.ReadFile(path); err == nil {
			contents = append(contents, string(content))
		}
	}
	return contents
}

// awaitCase waits until a responder has the buffers of a case.
func awaitCase(t *testing.T, pid int) {
	t.Helper()
	eventually(t, "a case starts", func() bool {
		return strings.Contains(strings.Join(procFiles("/proc/%d/maps", pid), ""), "darter-region")
	})
}

// busyChild returns the process id of p's child, once that is at work.
func busyChild(t *testing.T, p *process) (pid int) {
	t.Helper()
	eventually(t, "there is a child", func() bool {
		for _, id := range strings.Fields(strings.Join(procFiles("/proc/%d/task/*/children", p.Process.Pid), " ")) {
			pid, _ = strconv.Atoi(id)
			if strings.Contains(strings.Join(procFiles("/proc/%d/cmdline", pid), ""), "--child") {
				return true
			}
		}
		return false
	})
	awaitCase(t, pid)
	return pid
}

func ended(pid int) bool {
	status := procFiles("/proc/%d/status", pid)
	return len(status) == 0 || strings.Contains(status[0], "zombie")
}

func kill(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

func TestInterruptLeavesNoChild(t *testing.T) {
	for _, op := range []string{"write --mode latency", "get --mode latency", "put --mode rate", "tag --mode rate", "stream --mode rate"} {
		p := start(t, "bench --duration 1h --op "+op)
		child := busyChild(t, p)
		time.Sleep(50 * time.Millisecond) // most likely into the round
		kill(t, child, syscall.SIGINT)    // as a terminal does
		kill(t, p.Process.Pid, syscall.SIGINT)
		p.wantError(t, exitInterrupted, "interrupted")
		if !ended(child) {
			t.Errorf("%s: the child is still there", op)
		}
	}
}

func TestChildEndsWithItsParent(t *testing.T) {
	p := start(t, longRun)
	child := busyChild(t, p)
	kill(t, p.Process.Pid, syscall.SIGKILL)
	eventually(t, "the child ends", func() bool { return ended(child) })
}

func TestDeadOrFrozenChildIsAnError(t *testing.T) {
	t.Parallel()
	for signal, want := range map[syscall.Signal]string{syscall.SIGKILL: "died", syscall.SIGSTOP: "silent"} {
		p := start(t, longRun+"--transport iwarp")
		child := busyChild(t, p)
		time.Sleep(100 * time.Millisecond) // most likely into the round
		kill(t, child, signal)
		p.wantError(t, exitFailure, "")
		if !ended(child) {
			t.Errorf("%v: the child is still there", signal)
		}
		// A freeze during the handshake is reported as a timeout instead.
		if said := p.stderr.String(); !strings.Contains(said, want) && !strings.Contains(said, "deadline") {
			t.Errorf("%v: said %q", signal, said)
		}
	}
}

func TestListenerOutlivesAKilledClient(t *testing.T) {
	listener, address := startListener(t)
	client := start(t, longRun+"--connect "+address)
	awaitCase(t, listener.Process.Pid)
	kill(t, client.Process.Pid, syscall.SIGKILL)
	rig.WantText(t, output(t, "bench --duration 2ms --op atomic --connect "+address), "verified")
	kill(t, listener.Process.Pid, syscall.SIGINT)
	listener.wantStatus(t, 0)
}

// allowedCPUs returns the first and the last CPU that this process may use.
func allowedCPUs(t *testing.T) (first, last int) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		t.Fatal(err)
	}
	for cpu, n := 0, 0; n < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			if n++; n == 1 {
				first = cpu
			}
			last = cpu
		}
	}
	return first, last
}

func TestEveryThreadIsPinned(t *testing.T) {
	first, last := allowedCPUs(t)
	p := start(t, fmt.Sprintf("%s --cpus %d,%d", longRun, first, last))
	allowed := regexp.MustCompile(`Cpus_allowed_list:\s*(\S+)`)
	for pid, cpu := range map[int]int{p.Process.Pid: first, busyChild(t, p): last} {
		threads := procFiles("/proc/%d/task/*/status", pid)
		if len(threads) < 2 {
			t.Errorf("process %d has %d threads", pid, len(threads))
		}
		for _, status := range threads {
			if got := allowed.FindStringSubmatch(status)[1]; got != strconv.Itoa(cpu) {
				t.Errorf("a thread may run on %s, want %d", got, cpu)
			}
		}
	}
}

func TestBothSidesOnOneCore(t *testing.T) {
	cpu, _ := allowedCPUs(t)
	for _, memory := range []string{"alloc", "heap"} {
		lines := output(t, fmt.Sprintf("bench --json --duration 5ms --size 1,8 --memory %s --cpus %d,%[2]d", memory, cpu))
		if n := strings.Count(lines, `"verified":true`); n != 64 {
			t.Errorf("%d cases verified in:\n%s", n, lines)
		}
	}
}
