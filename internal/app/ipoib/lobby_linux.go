package ipoib

import (
	"bytes"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib/neighbour"
	"github.com/darter-rdma/darter/internal/wire/inet"
)

const (
	// A worker keeps so many bytes of packets for neighbours that aren't known yet: in all, and for one destination.
	lobbyBytes, lobbyBytesPerDest = 4 << 20, 256 << 10
	// maxParties bounds the work of a review, and what a scan of the subnet asks of the resolver.
	maxParties = neighbour.MaxEntries / 8
	// guestOverhead is counted for each beyond its size, which bounds their number too.
	guestOverhead = 256
	reviewEvery   = 500 * time.Millisecond
)

// A lobby is where a worker's packets wait for their next hop to be found. They leave it before the worker reads
// any more, and by the same queue pair, so none is overtaken.
type lobby struct {
	parties   map[netip.Addr]*party // by destination
	admitted  [][]byte              // those that may go
	bytes     int                   // of both
	reviewDue time.Time
}

// A party is the packets for one destination, each with its offload.
type party struct {
	guests [][]byte
	bytes  int
	since  time.Time
	// The resolver was last asked for this hop, at this time.
	hop   netip.Addr
	asked time.Time
}

// detain keeps a copy of a packet, if there is room.
func (w *worker) detain(hop, dest netip.Addr, read []byte) {
	p, size := w.parties[dest], guestOverhead+len(read)
	full := p == nil && len(w.parties) == maxParties
	if p == nil {
		p = &party{since: time.Now()}
		w.seek(p, hop) // even without room, for the sender's next try
	}
	if full || w.bytes+size > lobbyBytes || p.bytes+size > lobbyBytesPerDest {
		w.count(DroppedUnresolved, 1)
		return
	}
	if w.parties == nil {
		w.parties = make(map[netip.Addr]*party)
	}
	w.parties[dest], p.guests, p.bytes, w.bytes = p, append(p.guests, bytes.Clone(read)), p.bytes+size, w.bytes+size
	w.reviewLater()
}

// seek asks for a party's hop. It does so again in time, since the resolver may have had no room for the search.
func (w *worker) seek(p *party, hop netip.Addr) {
	if now := time.Now(); hop != p.hop || now.Sub(p.asked) >= reviewEvery/2 {
		p.hop, p.asked = hop, now
		offer(w.resolver.wanted, hop)
	}
}

func (w *worker) reviewLater() {
	if now := time.Now(); !now.Before(w.reviewDue) {
		w.reviewDue = now.Add(reviewEvery)
		time.AfterFunc(reviewEvery, w.alert)
	}
}

// review takes the latest view, which changes at no other time. It admits the packets that can now go, and
// turns away those that have waited too long.
func (w *worker) review() {
	w.view, w.lastDest = w.resolver.view.Load(), netip.Addr{}
	var admitted [][]byte
	for dest, p := range w.parties {
		switch hop, l := w.view.next(dest); {
		case l != nil:
			admitted = append(admitted, p.guests...)
		case time.Since(p.since) >= neighbour.Patience:
			w.turnAway(p)
		default:
			w.seek(p, hop)
			w.reviewLater()
			continue
		}
		delete(w.parties, dest)
	}
	if admitted != nil {
		w.admitted = append(admitted, w.admitted...) // one that was detained twice is older than those
	}
}

func (w *worker) turnAway(p *party) {
	w.bytes -= p.bytes
	w.count(DroppedUnresolved, len(p.guests))
	for _, read := range p.guests {
		var packet inet.Packet
		if packet.Parse(read[inet.OffloadSize:]) == nil {
			w.bounce(packet.AppendUnreachable(nil))
		}
	}
}

// readmit has packets go before all others, in place of one that was just taken. That bounds them.
func (l *lobby) readmit(packets [][]byte) {
	for _, read := range packets {
		l.bytes += guestOverhead + len(read)
	}
	l.admitted = append(packets, l.admitted...)
}

// admit moves the next packet that may go to b, and returns its size, or zero.
func (l *lobby) admit(b []byte) int {
	if len(l.admitted) == 0 {
		return 0
	}
	n := copy(b, l.admitted[0])
	l.admitted[0], l.admitted, l.bytes = nil, l.admitted[1:], l.bytes-guestOverhead-n
	return n
}
