package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// pollBatch is the most completions taken, and receives posted, in one call.
	pollBatch = 64
	// usualReceives is how many receives stay posted, unless there are credits.
	usualReceives = 256
	// signalEvery is how often a ping-pong asks for a completion.
	signalEvery = 64
)

// verbsLoops is an operation on the verbs API.
type verbsLoops struct {
	latency, rate [2]loop[*link] // by role
	payload       payload
}

// A link is an endpoint on the verbs API: one queue pair, with one completion
// queue, a source and a destination. Every receive points at the destination, and
// each is replaced before its round ends.
type link struct {
	side
	loops *verbsLoops

	device   *verbs.Device
	cq       *verbs.CQ
	qp       *verbs.QP
	src, dst *verbs.MR
	listener *verbs.Listener
	opened   []io.Closer

	peerSrc, peerDst verbs.Remote
	credited         bool // the initiator sends only against credits

	receives    [pollBatch]verbs.RecvRequest
	completions [pollBatch]verbs.Completion
}

func (v *verbsLoops) open(c Case, r role, t token) (endpoint, error) {
	device, err := transport.Device{Transport: c.Transport}.Open()
	if err != nil {
		return nil, unusableError{err}
	}
	l := &link{loops: v, device: device, opened: []io.Closer{device}}
	l.side = side{Case: c, role: r, token: t, payload: v.payload}
	if err := l.build(); err != nil {
		return nil, errors.Join(unusableAtLimit(err), l.close())
	}
	return l, nil
}

var errNoAtomics = errors.New("the device has no atomics; the operation fadd works without them")

func (l *link) build() error {
	writable := verbs.LocalWrite | verbs.RemoteWrite
	if l.device.Capabilities().Atomics {
		writable |= verbs.RemoteAtomic
	} else if l.Op == "atomic" {
		return errNoAtomics
	}
	l.credited = l.Op == "send" && l.Mode == Rate && !l.device.Capabilities().ReceiverNotReady
	receives := usualReceives
	if l.credited {
		receives = creditedReceives
	}
	options := verbs.QPOptions{
		SendDepth: max(l.Window, signalEvery) + signalEvery,
		RecvDepth: receives + 1, // a ping-pong replaces a receive before it is used
	}

	pd, err := l.device.NewPD()
	if err != nil {
		return err
	}
	l.opened = append(l.opened, pd)
	if l.src, err = l.newRegion(pd, verbs.RemoteRead); err != nil {
		return err
	}
	l.opened = append(l.opened, l.src)
	if l.dst, err = l.newRegion(pd, writable); err != nil {
		return err
	}
	l.opened = append(l.opened, l.dst)
	l.source, l.destination = l.src.Bytes(), l.dst.Bytes()
	if l.cq, err = l.device.NewCQ(verbs.CQOptions{Depth: options.SendDepth + options.RecvDepth}); err != nil {
		return err
	}
	l.opened = append(l.opened, l.cq)
	options.SendCQ = l.cq
	if l.qp, err = pd.NewQP(options); err != nil {
		return err
	}
	l.opened = append(l.opened, l.qp)

	destination := []verbs.Piece{l.dst.Slice(0, l.Size)}
	for i := range l.receives {
		l.receives[i].Local = destination
	}
	for ; receives > 0 && err == nil; receives -= pollBatch {
		err = l.replace(min(receives, pollBatch))
	}
	return err
}

func (l *link) newRegion(pd *verbs.PD, access verbs.Access) (*verbs.MR, error) {
	options := verbs.MROptions{Access: access}
	if l.Memory == Alloc {
		return pd.Alloc(l.Size, options)
	}
	return pd.Register(heapBuffer(l.Size), options)
}

func (l *link) close() error {
	var err error
	for _, object := range slices.Backward(l.opened) {
		err = errors.Join(err, object.Close())
	}
	return err
}

func (l *link) run(ctx context.Context, r round) (tally, error) {
	play := l.loops.rate[l.role]
	if l.Mode == Latency {
		play = l.loops.latency[l.role]
	}
	// A loop that never has to wait never looks at ctx, but it sees a flush.
	defer context.AfterFunc(ctx, func() { _ = l.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState) })()

	// Neither side starts until the other has prepared its memory.
	meet := l.exchangeMarkers
	if l.role == responder {
		meet = l.awaitMarker
	}
	if err := meet(ctx); err != nil {
		return tally{}, err
	}
	return play(ctx, l, r)
}

// outgoing returns a request that carries the source, inline if it fits.
func (l *link) outgoing(op verbs.Op) verbs.SendRequest {
	request := verbs.SendRequest{Op: op, Remote: l.peerDst}
	if l.Size <= l.qp.Options().MaxInline {
		request.Inline = l.source
	} else {
		request.Local = []verbs.Piece{l.src.Slice(0, l.Size)}
	}
	return request
}

// replace posts n receives, at most pollBatch.
func (l *link) replace(n int) error {
	_, err := l.qp.PostRecv(l.receives[:n])
	return err
}

// failure explains an unsuccessful completion.
func (l *link) failure(c *verbs.Completion) error {
	if err := l.qp.Err(); err != nil {
		return fmt.Errorf("the data connection failed: %w", err)
	}
	return fmt.Errorf("a request failed: %v", c.Status)
}

// pingPongFlags returns the flags for the request that follows count others.
func pingPongFlags(count uint64) verbs.Flags {
	if count%signalEvery == signalEvery-1 {
		return 0
	}
	return verbs.Unsignalled
}
