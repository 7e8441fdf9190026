package emulated

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// This file hands out what has arrived, for the owner of the port's link.

// dispatch polls once, and reports whether own took a datagram, and whether there was any. The caller owns
// that connection's link too, unless it is nil.
func (p *port) dispatch(own *conn, now time.Duration) (taken, received bool) {
	bounces := len(p.bounces) // a later one may be behind datagrams that this poll misses
	received = len(p.polled) > 0 || p.poll()
	direct := own != nil && own.box.Empty()
	for i := range p.polled {
		done := &p.polled[i]
		if done.Status != verbs.StatusSuccess {
			p.fail(cmp.Or(p.lanes[int(done.ID)/p.depth].qp.Err(), verbs.ErrState))
			continue
		}
		b := p.buffers.Bytes()[int(done.ID)*p.stride:][:done.Len]
		if c, payload := p.sort(now, done, b, own); c != nil {
			if c == own && direct {
				direct = own.box.Hand(&p.header, payload)
				taken = taken || direct
			}
			if c != own || !direct {
				p.post(c, own, payload)
			}
		}
		p.repost(int(done.ID))
	}
	if p.polled = nil; received {
		p.fail(p.postReceives())
	} else if bounces > 0 { // only now, since the peer's last words may have been waiting
		p.takeBounces(bounces, own, now)
	}
	if p.exchange != nil {
		p.exchange.Transmit(now)
		p.flush()
	}
	if p.office.Listed() {
		p.office.Signal(false) // a bind waits for this link
	}
	return taken, received
}

// sort returns the queue pair's connection that a datagram is for, and what follows its header. If that
// is nil, the datagram has been dealt with.
func (p *port) sort(now time.Duration, done *verbs.Completion, received []byte, own *conn) (c *conn, payload []byte) {
	b := received[min(verbs.GRHSize, len(received)):]
	h, err := wire.ParseHeader(b)
	if err != nil {
		p.device.malformed.Add(1)
		return nil, nil
	}
	p.header, payload = h, b[wire.HeaderSize:]
	var s *session
	switch {
	case own != nil && h.To == own.ends.Own && !own.Ended:
		s = own.session
	case p.exchange != nil && p.exchange.Receive(now, h, payload):
		return nil, nil
	default:
		s = p.session(h.To)
	}
	if s == nil {
		p.answerStranger(h, done, received)
		return nil, nil
	}
	if c = s.conn.Load(); c == nil && h.Kind != wire.Packet {
		n := notice{Header: h, payload: bytes.Clone(payload), qpn: done.SourceQPN}
		if n.path, err = verbs.ReturnPath(*done, received); err == nil {
			s.notify(n)
		}
	} else if c != nil && h.Kind == wire.Packet && len(payload) > 0 && ib.Opcode(payload[0]) != ib.Acknowledge {
		p.crowd.Count(now, &c.term)
	}
	return c, payload
}

func (p *port) post(c, own *conn, payload []byte) {
	if !c.box.Post(&p.header, payload) {
		p.device.noRoom.Add(1)
	}
	if c != own {
		p.office.List(&c.box)
	}
}

// maxAnswers is how many strangers are answered at once. The others repeat themselves.
const maxAnswers = 16

// answerStranger says that a connection is gone. A queue pair that is connected out of band may only be late.
func (p *port) answerStranger(h wire.Header, done *verbs.Completion, received []byte) {
	if h.Kind == wire.Gone {
		return
	}
	p.device.misaddressed.Add(1)
	path, err := verbs.ReturnPath(*done, received)
	if err != nil || h.To&wire.ByAddress == 0 || len(p.answering) == maxAnswers {
		return
	}
	p.answering <- struct{}{}
	qpn := done.SourceQPN
	p.device.Go(func(context.Context) {
		defer func() { <-p.answering }()
		if r, err := p.nextLane().newRoute(path, qpn); err == nil {
			defer r.Close()
			tell(&mux.Ends{Path: r, Own: h.To, Peer: h.From}, wire.Gone, nil)
		}
	})
}

// tell sends a datagram at once, by ends whose path is a route.
func tell(ends *mux.Ends, kind wire.Kind, payload []byte) {
	ends.Tell(kind, payload)
	ends.Path.(*route).lane.flush()
}
