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
}

// detain keeps a copy of a packet, if there is room.
func (w *worker) detain(hop, dest netip.Addr, read []byte) {
	p, size := w.parties[dest], guestOverhead+len(read)
	if p == nil {
		offer(w.resolver.wanted, hop)
		p = &party{since: time.Now()}
	}
	if w.bytes+size > lobbyBytes || p.bytes+size > lobbyBytesPerDest {
		w.count(DroppedUnresolved, 1)
		return
	}
	if w.parties == nil {
		w.parties = make(map[netip.Addr]*party)
	}
	w.parties[dest], p.guests, p.bytes, w.bytes = p, append(p.guests, bytes.Clone(read)), p.bytes+size, w.bytes+size
	w.reviewLater()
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
			offer(w.resolver.wanted, hop) // the first may have found no room, or the route has changed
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

// admit moves the next packet that may go to b, and returns its size, or zero.
func (l *lobby) admit(b []byte) int {
	if len(l.admitted) == 0 {
		return 0
	}
	n := copy(b, l.admitted[0])
	l.admitted[0], l.admitted, l.bytes = nil, l.admitted[1:], l.bytes-guestOverhead-n
	return n
}
