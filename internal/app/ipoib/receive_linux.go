package ipoib

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/wire/inet"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
	"github.com/darter-rdma/darter/verbs"
)

// maxCompletions lets a poll take all that there are. A device that got ahead of the worker would run out of receives.
const maxCompletions = receives + batches

// A receiver is the half of a worker that takes datagrams, and gives packets to the kernel.
type receiver struct {
	completions [maxCompletions]verbs.Completion
	spent       []verbs.RecvRequest
	coalescer   inet.Coalescer
	coalescing  bool
}

func (w *worker) initReceiver(singly bool) {
	w.spent, w.coalescing = make([]verbs.RecvRequest, 0, receives), !singly
	w.coalescer.Emit = func(parts [][]byte) {
		if w.tun.Write(parts) == nil {
			w.count(RxPackets, 1)
		} else {
			w.count(DroppedRefused, 1)
		}
	}
}

// receive handles what has completed, and reports whether that was anything.
func (w *worker) receive() (moved bool, _ error) {
	for range maxCompletions / w.stride {
		n, err := w.lane.cq.Poll(w.completions[:w.stride])
		if n == 0 {
			return moved, err
		}
		if err := w.complete(w.completions[:n]); err != nil {
			return false, err
		}
		moved = true
	}
	return moved, nil
}

func (w *worker) complete(completions []verbs.Completion) error {
	var datagrams, bytes int
	w.spent = w.spent[:0]
	for i := range completions {
		c := &completions[i]
		switch {
		case c.Status != verbs.StatusSuccess:
			return fmt.Errorf("its queue pair has failed: %w", w.lane.qp.Err())
		case c.Op == verbs.OpSend:
			w.finish(&w.batches[c.ID])
			continue
		}
		if received := w.lane.received(c); !w.resolver.fabric.sent(c, received) {
			datagrams, bytes = datagrams+1, bytes+len(received)-verbs.GRHSize
			if err := w.take(c, received); errors.Is(err, wire.ErrForeign) {
				w.count(DroppedForeign, 1)
			} else if err != nil {
				w.count(DroppedMalformed, 1)
			}
		}
		w.spent = append(w.spent, w.lane.receive(c.ID))
	}
	w.count(RxDatagrams, datagrams)
	w.count(RxBytes, bytes)
	w.coalescer.Flush()
	_, err := w.lane.qp.PostRecv(w.spent)
	return err
}

// take passes a datagram on, or says why not.
func (w *worker) take(c *verbs.Completion, received []byte) error {
	kind, body, err := wire.Open(received[verbs.GRHSize:])
	if err != nil {
		return err
	}
	if kind == wire.ARP {
		return w.takeMessage(c, received, func(m *wire.Message) error { return m.ParseARP(body) })
	}
	var p inet.Packet
	switch {
	case p.Parse(body) != nil || wire.TypeFor(p.Source) != kind:
		return wire.ErrMalformed
	case wire.IsDiscovery(&p):
		return w.takeMessage(c, received, func(m *wire.Message) error { return m.ParseDiscovery(&p, body) })
	case w.coalescing:
		w.coalescer.Add(&p)
	default:
		w.coalescer.Pass(p.Bytes)
	}
	return nil
}

// takeMessage passes one to the resolver. It must speak for its sender, since only a datagram tells the whole way to that.
func (w *worker) takeMessage(c *verbs.Completion, received []byte, parse func(*wire.Message) error) error {
	var m wire.Message
	if err := parse(&m); err != nil {
		return err
	}
	from, err := verbs.ReturnPath(*c, received)
	switch {
	case err != nil:
		return err
	case m.From != wire.LinkAddr{} && !c.Headerless && m.From.GID != from.GID:
		return wire.ErrForeign
	case !offer(w.resolver.arrivals, arrival{m, from.LID, from.UDPPort}):
		w.count(DroppedRefused, 1)
	}
	return nil
}
