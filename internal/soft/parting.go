package soft

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// closeWait is the longest that closing a queue pair waits for its peer.
const closeWait = 2 * time.Second

// A Farewell says how a connection that has ended takes leave of its peer.
type Farewell struct {
	// Last is sent before the end of the stream.
	Last []byte
	// Settled means that closing the socket now would lose nothing.
	Settled bool
	// Patient keeps the socket open, however long the peer takes, until the
	// device is closed.
	Patient bool
	// Release, if set, is called once the socket is closed.
	Release func()
}

// A parting waits in the background for the peer to close its end too.
type parting struct {
	settled   bool
	interrupt func()
	done      chan struct{}
	err       error // set before done is closed
}

func (d *Device) part(socket *sys.Socket, farewell Farewell, timeout time.Duration) *parting {
	closing := socket.Closing()
	p := &parting{settled: farewell.Settled, interrupt: closing.Interrupt, done: make(chan struct{})}
	d.Go(func(ctx context.Context) {
		defer close(p.done)
		if timeout > 0 && !farewell.Patient {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, max(timeout, closeWait))
			defer cancel()
		}
		defer context.AfterFunc(ctx, closing.Interrupt)()
		if p.err = closing.Finish(farewell.Last); errors.Is(p.err, os.ErrDeadlineExceeded) {
			p.err = verbs.ErrTimeout
		}
		if farewell.Release != nil {
			farewell.Release()
		}
	})
	return p
}

// await waits for the peer's confirmation. A timeout of zero is for ever.
func (p *parting) await(ctx context.Context, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, verbs.ErrTimeout)
		defer cancel()
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// settle waits only as far as is needed to lose nothing. If closeWait isn't
// enough, the parting goes on in the background.
func (p *parting) settle() {
	if p == nil {
		return
	}
	if p.settled {
		p.interrupt()
	}
	_ = p.await(context.Background(), closeWait) // the queue pair is gone either way
}
