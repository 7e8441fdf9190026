package darter_test

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func affinity(t *testing.T, thread int) (set unix.CPUSet) {
	rig.Check(t, unix.SchedGetaffinity(thread, &set))
	return set
}

func TestRunPinned(t *testing.T) {
	q := end{node: open(t, darter.Options{})}.queue(t, 0)
	before, core := affinity(t, 0), 0
	for !before.IsSet(core) {
		core++
	}
	never := func() error { return errors.New("the work was called") }

	var thread int
	restored := func() {
		t.Helper()
		if affinity(t, thread) != before {
			t.Error("the thread hasn't got its cores back")
		}
	}
	rig.Is(t, q.RunPinned(core, func() error {
		thread = unix.Gettid()
		runtime.Gosched()
		if set := affinity(t, 0); unix.Gettid() != thread || set.Count() != 1 || !set.IsSet(core) {
			t.Errorf("the work has changed threads, or may run on %d cores", set.Count())
		}
		// The next core may well exist, but is now out of bounds.
		rig.Is(t, q.RunPinned(core+1, never), darter.ErrInvalid, fmt.Sprint("choose from ", core))
		return io.EOF
	}), io.EOF)
	restored()

	func() {
		defer func() { rig.Is(t, recover().(error), io.EOF) }()
		rig.Check(t, q.RunPinned(core, func() error { thread = unix.Gettid(); panic(io.EOF) }))
	}()
	restored()

	for _, absent := range []int{-1, 1 << 20} {
		rig.Is(t, q.RunPinned(absent, never), darter.ErrInvalid, fmt.Sprint("core ", absent, " doesn't exist"))
	}
	rig.Is(t, q.RunPinned(core, nil), darter.ErrInvalid, "needs a function")
	rig.Check(t, q.Close())
	rig.Is(t, q.RunPinned(core, never), darter.ErrClosed)
}
