package filecopy

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
)

const (
	chunkSize = 1 << 20 // the most that a data message holds
	chunks    = 8       // in flight
)

// A ring is the buffers of one end of the stream, which are used in turn. Each is the
// queue's from its post to its completion.
type ring struct {
	link    *link
	region  *darter.Region
	queue   *darter.Queue
	current int
	posted  [chunks]bool
	results [chunks]darter.Completion
}

func newRing(node *darter.Node, l *link) (*ring, error) {
	region, err := node.Alloc(chunks * chunkSize)
	if err != nil {
		return nil, err
	}
	queue, err := node.NewQueue(darter.QueueOptions{Depth: chunks})
	if err != nil {
		return nil, errors.Join(err, region.Close())
	}
	return &ring{link: l, region: region, queue: queue}, nil
}

// close follows the peer's, which ends what is in flight.
func (r *ring) close() {
	_ = r.queue.Close()
	_ = r.region.Close() // the node would close it otherwise
}

func (r *ring) chunk(i int) []byte { return r.region.Bytes()[i*chunkSize:][:chunkSize] }

// advance notes the post of the current buffer, and turns to the next.
func (r *ring) advance(postErr error) error {
	if postErr != nil {
		return r.link.explain(postErr)
	}
	r.queue.Submit()
	r.posted[r.current] = true
	r.current = (r.current + 1) % chunks
	return nil
}

// await waits until a buffer is back, and returns the length of its message.
func (r *ring) await(i int) (int, error) {
	// A queue that never has to wait doesn't look at the context.
	if err := context.Cause(r.link.ctx); err != nil {
		return 0, err
	}
	for r.posted[i] {
		var done [chunks]darter.Completion
		n, err := r.queue.Wait(r.link.ctx, done[:])
		if err != nil {
			return 0, r.link.explain(err)
		}
		for _, c := range done[:n] {
			r.posted[c.ID], r.results[c.ID] = false, c
		}
	}
	result := r.results[i]
	if errors.Is(result.Err, darter.ErrTruncated) {
		return 0, fmt.Errorf("%w: %w", ErrProtocol, result.Err)
	}
	return result.Len, r.link.explain(result.Err)
}

// An outbound is the sender's [outflow].
type outbound struct {
	*ring
	used int // of the current buffer
}

func (o *outbound) space() ([]byte, error) {
	if _, err := o.await(o.current); err != nil {
		return nil, err
	}
	return o.chunk(o.current)[o.used:], nil
}

func (o *outbound) filled(n int) error {
	if o.used += n; o.used < chunkSize {
		return nil
	}
	return o.post()
}

func (o *outbound) post() error {
	message := o.chunk(o.current)[:o.used]
	o.used = 0
	return o.advance(o.queue.Send(uint64(o.current), o.link.peer, tagData, message))
}

func (o *outbound) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var room []byte
		if room, err = o.space(); err == nil {
			n := copy(room, p[written:])
			written, err = written+n, o.filled(n)
		}
	}
	return written, err
}

// flush sends what has been written, and waits until it has left.
func (o *outbound) flush() (err error) {
	if o.used > 0 {
		err = o.post()
	}
	for i := 0; i < chunks && err == nil; i++ {
		_, err = o.await(i)
	}
	return err
}

// An inbound is the receiver's [inflow].
type inbound struct {
	*ring
	rest []byte // of the current buffer
	lent int    // buffers that were posted, and whose turn hasn't come
}

func (in *inbound) next(limit int64) ([]byte, error) {
	if len(in.rest) == 0 {
		if err := in.refill(); err != nil {
			return nil, err
		}
	}
	piece := in.rest[:min(int64(len(in.rest)), limit)]
	in.rest = in.rest[len(piece):]
	return piece, nil
}

// refill posts the buffer that is used up, or at first all, and waits for the oldest.
func (in *inbound) refill() error {
	match := darter.Match{Peer: in.link.peer, Tag: tagData}
	for ; in.lent < chunks; in.lent++ {
		if err := in.advance(in.queue.Recv(uint64(in.current), match, in.chunk(in.current))); err != nil {
			return err
		}
	}
	n, err := in.await(in.current)
	if err != nil {
		return err
	}
	if n == 0 {
		return fmt.Errorf("%w: a data message is empty", ErrProtocol)
	}
	in.rest, in.lent = in.chunk(in.current)[:n], in.lent-1
	return nil
}

func (in *inbound) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	piece, err := in.next(int64(len(p)))
	return copy(p, piece), err
}
