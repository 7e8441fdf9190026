package darter

import (
	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// A Rogue is an end of a connection that follows no protocol: it says what a test tells it to,
// and ignores what it hears.
type Rogue struct {
	*Peer
	ear *deaf
}

// GoRogue takes over a peer that has no operations.
func (p *Peer) GoRogue() Rogue {
	p.lock()
	defer p.link.Unclaim()
	ear := &deaf{Receiver: p.inlet.Receiver}
	p.inlet.Receiver = ear
	p.borrowers = map[uint64]*borrower{0: nil} // an idle peer on the shared transport would give up its inlet
	return Rogue{p, ear}
}

// Peer returns the stream's connection.
func (s *Stream) Peer() *Peer { return s.peer }

// TrySay sends a message, and reports whether there was room or the connection has ended.
func (r Rogue) TrySay(kind message.Kind, word uint64, payload []byte) bool {
	r.lock()
	defer r.link.Unclaim()
	return r.ended || r.channel.Send(kind, word, payload, false)
}

// Pongs makes a pass, and returns how many the rogue has heard.
func (r Rogue) Pongs() int {
	r.lock()
	defer r.link.Unclaim()
	r.link.Advance()
	return r.ear.pongs
}

type deaf struct {
	channel.Receiver
	pongs int
}

func (d *deaf) Begin(kind message.Kind, _ uint64, _ int) bool {
	if kind == message.Pong {
		d.pongs++
	}
	return true
}

func (*deaf) Sink(int) []byte { return nil }
func (*deaf) Finish()         {}

// Expose returns memory that any peer on a transport can reach, by the device's own key.
func (n *Node) Expose(transport string, size int) (*verbs.MR, error) {
	return n.transport(transport).PD.Alloc(size, verbs.MROptions{Access: rig.AllAccess})
}

// AwaitsBytes reports whether a receive has asked for those of an offer, or a stream's Read waits.
func (p *Peer) AwaitsBytes() bool {
	p.lock()
	defer p.unlock()
	return !p.accepted.empty() || p.stream != nil && p.stream.reader != nil && !p.stream.reader.done()
}

// MayBeMute reports whether the connection has ended, or is on its way to a channel where a rogue doesn't follow.
func (p *Peer) MayBeMute() bool {
	p.lock()
	defer p.unlock()
	return p.ended || p.paused() || p.stats.Demotions > 0
}
