package darter

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/sys"
)

// RunPinned calls work, which is to drive the queue, and returns its error. Meanwhile the calling
// goroutine has its thread to itself, and that runs only on one core, numbered as taskset does.
// Afterwards the thread is as it was, also if work panics. Goroutines that work starts aren't pinned.
//
// If the core doesn't exist, or the thread may not run there, work isn't called, and the error is
// [ErrInvalid].
func (q *Queue) RunPinned(core int, work func() error) (err error) {
	switch {
	case q.closed:
		return errQueueClosed
	case work == nil:
		return fmt.Errorf("%w: RunPinned needs a function to run", ErrInvalid)
	}
	unpin, err := sys.PinThread(core)
	if _, unfit := errors.AsType[*sys.CoreError](err); unfit {
		return fmt.Errorf("pin a queue: %w: %w", ErrInvalid, err)
	}
	if err != nil {
		return fmt.Errorf("pin a queue to core %d: %w", core, err)
	}
	defer func() {
		if failure := unpin(); failure != nil {
			err = errors.Join(err, fmt.Errorf("unpin a queue from core %d: %w", core, failure))
		}
	}()
	return work()
}
