package darter

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// A Rogue is an end of a connection that follows no protocol: it says what a test tells it to,
// and ignores what it hears.
type Rogue struct{ *Peer }

// GoRogue takes over a peer that has no operations.
func (p *Peer) GoRogue() Rogue {
	p.lock()
	defer p.link.Unclaim()
	p.inlet.Receiver = deaf{p.inlet.Receiver}
	return Rogue{p}
}

// GoRogue is Peer.GoRogue.
func (s *Stream) GoRogue() Rogue { return s.peer.GoRogue() }

// TrySay sends a message, and reports whether there was room or the connection has ended.
func (r Rogue) TrySay(kind message.Kind, word uint64, payload []byte) bool {
	r.lock()
	defer r.link.Unclaim()
	return r.ended || r.channel.Send(kind, word, payload, false)
}

type deaf struct{ channel.Receiver }

func (deaf) Begin(message.Kind, uint64, int) bool { return true }
func (deaf) Sink(int) []byte                      { return nil }
func (deaf) Finish()                              {}
