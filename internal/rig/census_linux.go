package rig

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// ProcFile returns a file in a process's directory of /proc.
func ProcFile(t *testing.T, pid int, name string) string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	Check(t, err)
	return string(text)
}

// MappedRegions counts the allocations that a process has mapped, its own included.
func MappedRegions(t *testing.T, pid int) int {
	t.Helper()
	return strings.Count(ProcFile(t, pid, "maps"), "memfd:darter-region")
}

// Descriptors returns what a process's descriptors refer to.
func Descriptors(t *testing.T, pid int) (targets []string) {
	t.Helper()
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	entries, err := os.ReadDir(dir)
	Check(t, err)
	for _, entry := range entries {
		if target, err := os.Readlink(dir + entry.Name()); err == nil { // the listing's own is gone
			targets = append(targets, target)
		}
	}
	return targets
}

// A Census counts what a process holds. The mappings are those of shared memory.
type Census struct{ Descriptors, Mappings, Goroutines int }

// TakeCensus returns that of this process.
func TakeCensus(t *testing.T) Census {
	return Census{
		Descriptors: len(Descriptors(t, os.Getpid())),
		Mappings:    strings.Count(ProcFile(t, os.Getpid(), "maps"), "memfd:"),
		Goroutines:  runtime.NumGoroutine(),
	}
}

// Within reports whether no count exceeds the other's.
func (c Census) Within(other Census) bool {
	return c.Descriptors <= other.Descriptors && c.Mappings <= other.Mappings && c.Goroutines <= other.Goroutines
}

// LeaksNothing runs work, and checks that the process then holds no more than before.
func LeaksNothing(t *testing.T, work func()) {
	t.Helper()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would close what was forgotten
	before := TakeCensus(t)
	work()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		after := TakeCensus(t)
		if after.Within(before) {
			return
		}
		if time.Since(start) > patienceHere() {
			t.Fatalf("the process held %+v, and now holds %+v: %q", before, after, Descriptors(t, os.Getpid()))
		}
	}
}

// FailAtEveryStep repeats work with one more descriptor allowed each time, until it
// succeeds, so that every step that needs one fails in turn. No attempt may leak.
func FailAtEveryStep(t *testing.T, work func() error) {
	t.Helper()
	var usual syscall.Rlimit
	Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	var failures []error
	for limit, done := (syscall.Rlimit{Max: usual.Max}), false; !done; limit.Cur++ {
		LeaksNothing(t, func() {
			Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
			err := work()
			Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))
			if done = err == nil; !done {
				failures = append(failures, err)
			}
		})
		if len(failures) > 100 {
			t.Fatalf("it never succeeds: %v", failures[100])
		}
	}
	Is(t, failures[0], syscall.EMFILE)
	for _, err := range failures {
		if errors.Is(err, syscall.EMFILE) && !strings.Contains(err.Error(), "ulimit -n") {
			t.Errorf("the error doesn't name the cure: %v", err)
		}
	}
}

// DeclareHeir declares a role that only checks that it has inherited no socket,
// shared memory or poller.
func DeclareHeir(t *testing.T) Role {
	return Declare(t, "child", func(*Pipe) {
		held := strings.Join(Descriptors(t, os.Getpid()), " ")
		// Go's own poller is one.
		if strings.Contains(held, "socket:") || strings.Contains(held, "memfd:") || strings.Count(held, "eventpoll") > 1 {
			t.Errorf("the child holds %s", held)
		}
	})
}

// Cost returns the processor time that this process takes during work, and how
// often its threads go to sleep. Other processes' load adds to neither.
func Cost(t testing.TB, work func()) (cpu time.Duration, sleeps int) {
	var before, after unix.Rusage
	Check(t, unix.Getrusage(unix.RUSAGE_SELF, &before))
	work()
	Check(t, unix.Getrusage(unix.RUSAGE_SELF, &after))
	cpu = time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
	return cpu, int(after.Nvcsw - before.Nvcsw)
}

// WantIdle looks for a quiet stretch. Go's runtime may spoil one, by tidying up;
// a spin, or a timer that ticks, spoils them all.
func WantIdle(t *testing.T, when string) {
	const stretch = 250 * time.Millisecond
	var cpu time.Duration
	var sleeps int
	for range 20 {
		if cpu, sleeps = Cost(t, func() { time.Sleep(stretch) }); cpu < stretch/50 && sleeps < 20 {
			return
		}
	}
	t.Errorf("%s, %v of idling takes %v of processor time and %d wake-ups", when, stretch, cpu, sleeps)
}
