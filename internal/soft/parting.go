package soft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// closeWait is how long closing a queue pair waits for a peer that takes nothing.
const closeWait = 2 * time.Second

// courtesyWait is how long it waits only so that the peer learns of the end, which takes a few tries
// on a lossy path.
const courtesyWait = 200 * time.Millisecond

// A Farewell says how a connection that has ended takes leave of its peer.
type Farewell struct {
	// Await is the whole farewell of a connection without a socket of its own. If it is set, it waits
	// until the peer has confirmed the end.
	Await func(context.Context) error

	// Last is sent before the end of the stream.
	Last []byte
	// Settled means that closing the socket now would lose nothing.
	Settled bool
	// Patient keeps the socket open, however long the peer takes, until the
	// device is closed.
	Patient bool
	// Promised means that requests have completed whose bytes may still be in the
	// socket. Of what was written, only the last Spare bytes aren't theirs.
	Promised bool
	Spare    int
	// Confirm, if set, reads the peer's input to its end, and returns an error if
	// that shows that the peer didn't take everything.
	Confirm func(io.Reader) error
	// Release, if set, is called once the socket is closed.
	Release func()
}

func discard(input io.Reader) error {
	if _, err := io.Copy(io.Discard, input); !sys.PeerGone(err) {
		return err
	}
	return nil
}

// A parting waits in the background for the peer to close its end too.
type parting struct {
	socket            *sys.ClosingSocket // nil if the connection had none
	settled, promised bool
	spare             int
	done              chan struct{}
	err               error // set before done is closed
}

func (d *Device) part(socket *sys.Socket, farewell Farewell, timeout time.Duration) *parting {
	if socket == nil {
		return d.partWithoutSocket(farewell.Await)
	}
	p := &parting{
		socket: socket.Closing(), done: make(chan struct{}),
		settled: farewell.Settled, promised: farewell.Promised, spare: farewell.Spare,
	}
	if farewell.Confirm == nil {
		farewell.Confirm = discard
	}
	d.Go(func(ctx context.Context) {
		defer close(p.done)
		if timeout > 0 && !farewell.Patient {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, max(timeout, closeWait))
			defer cancel()
		}
		defer context.AfterFunc(ctx, p.socket.Interrupt)()
		if p.err = p.socket.Finish(farewell.Last, farewell.Confirm); errors.Is(p.err, os.ErrDeadlineExceeded) {
			p.err = verbs.ErrTimeout
		}
		if farewell.Release != nil {
			farewell.Release()
		}
	})
	return p
}

func (d *Device) partWithoutSocket(await func(context.Context) error) *parting {
	if await == nil {
		return nil
	}
	p := &parting{done: make(chan struct{})}
	d.Go(func(ctx context.Context) {
		defer close(p.done)
		p.err = await(ctx)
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

// settle waits as far as is needed to lose nothing, while the peer keeps taking bytes.
// If the peer stalls, the parting goes on in the background.
func (p *parting) settle() error {
	if p == nil {
		return nil
	}
	if p.socket == nil {
		_ = p.await(context.Background(), courtesyWait) // what has completed was acknowledged
		return nil
	}
	if p.settled {
		p.socket.Interrupt()
		<-p.done
		return nil
	}
	var err error
	for before, backlog := math.MaxInt, p.socket.Backlog(); backlog < before; before, backlog = backlog, p.socket.Backlog() {
		if err = p.await(context.Background(), closeWait); !errors.Is(err, verbs.ErrTimeout) {
			return nil // the peer has closed its end, and so wants no more
		}
		if sys.SeesAcknowledgements && p.socket.Backlog() <= min(p.spare, 0) {
			return nil // its TCP has everything
		}
	}
	if p.promised && !sys.SeesAcknowledgements {
		return fmt.Errorf("%w: it hasn't confirmed the bytes that completed as sent, which may be lost", err)
	}
	if stranded := p.socket.Backlog() - p.spare; p.promised && stranded > 0 {
		return fmt.Errorf("%w: it has yet to take %d bytes that completed as sent, which may be lost", err, stranded)
	}
	return nil
}
