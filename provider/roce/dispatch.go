//go:build linux

package roce

import (
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// This file reads the socket, for the owner of the port's link.

// managerQP is the queue pair of connection management.
const managerQP = 1

// dispatch makes a pass, and reports whether own took a packet. The caller owns that mailbox's link too,
// unless it is nil.
func (p *port) dispatch(own *mailbox, now time.Duration) bool {
	datagrams, faults := p.reader.Read()
	moved := p.handOut(datagrams, own, now)
	if faults || p.faults.waiting() {
		moved = p.followFaults(datagrams, own, now) || moved
	}
	if p.office.Listed() {
		p.office.Signal(own == nil)
	}
	return moved
}

// handOut gives each packet to its addressee, and reports whether own took one.
func (p *port) handOut(datagrams []sys.Datagram, own *mailbox, now time.Duration) (moved bool) {
	direct := own != nil && own.Empty()
	var last *mailbox
	for i := range datagrams {
		d, from := &datagrams[i], &p.origin
		*from = origin{local: d.Local, remote: d.Remote, class: d.Class}
		for rest := d.Bytes; len(rest) > 0 || from.index == 0; from.index++ {
			packet := rest
			if d.Segment > 0 && d.Segment < len(rest) {
				packet = rest[:d.Segment]
			}
			rest = rest[len(packet):]
			m := p.addressee(from, packet, own, last)
			if m == nil {
				continue
			}
			if last = m; !p.crowd.Counted(now, m.term) && ib.Opcode(packet[0]) != ib.Acknowledge {
				p.crowd.Count(now, &m.term)
			}
			if m == own && direct {
				if direct = own.Hand(from, packet); direct {
					moved = true
					continue
				}
			}
			p.post(m, own, packet)
		}
	}
	return moved
}

// addressee returns the mailbox that a packet is for, which is likely one of two. If that is nil, the
// packet has been dealt with.
func (p *port) addressee(from *origin, packet []byte, own, last *mailbox) *mailbox {
	counters := &p.device.counters
	if len(packet) < ib.BaseSize+ib.CRCSize || len(packet) > ib.MaxHeaders+ib.MaxMTU+ib.CRCSize {
		counters.malformed.Add(1)
		return nil
	}
	switch number := ib.DestQP(packet); {
	case own != nil && number == own.number:
		return own
	case last != nil && number == last.number:
		return last
	case number == managerQP:
		p.device.manager.take(from, packet)
		return nil
	default:
		p.mu.RLock()
		m := p.boxes[number]
		if p.mu.RUnlock(); m == nil {
			counters.misaddressed.Add(1)
		}
		return m
	}
}

func (p *port) post(m, own *mailbox, packet []byte) {
	if !m.Post(&p.origin, packet) {
		p.device.counters.overflow.Add(1)
	}
	p.list(m, own)
}

func (p *port) list(m, own *mailbox) {
	if m != own {
		p.office.List(&m.Box)
	}
}
