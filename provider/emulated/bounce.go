package emulated

import (
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/mux"
)

// This file takes the network's word that a peer's process has ended, on a device that passes that on. The
// report quotes both IDs, and so is as good as the peer's own Gone.

// noteBounce needs no link. A report that finds no room comes again with the next repetition.
func (p *port) noteBounce(start []byte) {
	h, err := wire.ParseHeader(start)
	if err != nil || h.Kind == wire.Gone {
		return
	}
	select {
	case p.bounces <- h.Answer(wire.Gone):
	default:
	}
	select {
	case p.bounced <- struct{}{}:
	default:
	}
}

func (p *port) takeBounces(n int, own *conn, now time.Duration) {
	for range n {
		p.header = <-p.bounces
		if p.exchange != nil && p.exchange.Receive(now, p.header, nil) {
			continue
		}
		s := p.session(p.header.To)
		if s == nil {
			continue
		}
		if c := s.conn.Load(); c != nil {
			p.post(c, own, nil)
		} else {
			s.notify(notice{Header: p.header})
		}
	}
}
