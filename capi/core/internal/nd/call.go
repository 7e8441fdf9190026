package nd

import (
	"context"
	"sync/atomic"
)

// A Call is an overlapped call. A method that returns [Pending] has called Begin, and Finish follows exactly once, perhaps
// before the method returns. With any other status neither is called. Neither may call into this package.
//
// Methods that may have to wait always return Pending, since programs with completion ports tend to expect a packet.
type Call interface {
	Begin()
	Finish(Status)
}

// maxWaiters bounds the calls that wait for one thing.
const maxWaiters = 1 << 16

// waiters are calls that the same event will finish. Their owner's lock guards them.
type waiters []Call

func (w *waiters) add(call Call) Status {
	if len(*w) == maxWaiters {
		return InsufficientResources
	}
	call.Begin()
	*w = append(*w, call)
	return Pending
}

func (w *waiters) finish(status Status) {
	for _, call := range *w {
		call.Finish(status)
	}
	clear(*w)
	*w = (*w)[:0]
}

// A task is a goroutine that can be told to give up.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func start(work func(context.Context)) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel, make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		work(ctx)
	}()
	return t
}

// stop returns once the task, if there is one, has ended. The caller holds no lock.
func (t *task) stop() {
	if t != nil {
		t.cancel()
		<-t.done
	}
}

// users counts the objects that need another, beside the program itself.
type users struct{ count atomic.Int64 }

func (u *users) join() { u.count.Add(1) }

// leave reports whether the caller was the last, the program included.
func (u *users) leave() (last bool) { return u.count.Add(-1) < 0 }
