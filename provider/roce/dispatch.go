package roce

import (
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// This file reads the socket, for the owner of the port's link.

// managerQP is the queue pair of connection management.
const managerQP = 1

// dispatch reads once, and reports whether own took a packet. The caller owns that mailbox's link too,
// unless it is nil.
func (p *port) dispatch(own *mailbox, now time.Duration) (moved bool) {
	datagrams, faults := p.reader.Read()
	direct := own != nil && own.empty()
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
			if last = m; m.term != p.term || now >= p.termEnds {
				p.noteActive(m, now, packet)
			}
			if m == own && direct {
				if direct = own.closed || own.tenant.take(from, packet); direct {
					moved = true
					continue
				}
			}
			p.post(m, own, packet)
		}
	}
	if faults {
		p.takeFaults(own)
	}
	if len(p.unsignalled) > 0 {
		p.signal(own == nil)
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
	if !m.post(&p.origin, packet) {
		p.device.counters.overflow.Add(1)
	}
	p.list(m, own)
}

func (p *port) list(m, own *mailbox) {
	if m != own && !m.listed {
		m.listed, p.unsignalled = true, append(p.unsignalled, m)
	}
}

// signal tells the tenants that have mail, and keeps those whose link is held for the next time. Only the
// background advances them itself: a poller holds a link, which they might wait for.
func (p *port) signal(inline bool) {
	kept := p.unsignalled[:0]
	for _, m := range p.unsignalled {
		if m.listed = !m.roused.Load() && !m.link.TrySignal(inline); m.listed {
			kept = append(kept, m)
		}
	}
	clear(p.unsignalled[len(kept):])
	p.unsignalled = kept
}

// maxFaults is how many of the network's reports a pass takes.
const maxFaults = 64

// takeFaults passes on the reports that end a connection. One that a host or a network can't be reached
// may be of a moment, and is left to the timeout.
func (p *port) takeFaults(own *mailbox) {
	for range maxFaults {
		fault, ok := p.reader.Fault()
		switch {
		case !ok:
			return
		case len(fault.Bytes) < ib.BaseSize:
		case ib.DestQP(fault.Bytes) == managerQP:
			p.device.manager.takeFault(&fault)
		case fault.Err == syscall.ECONNREFUSED || fault.Err == syscall.EMSGSIZE:
			p.report(own, fault.Remote, ib.DestQP(fault.Bytes), &sys.UDPFault{Err: fault.Err, MTU: fault.MTU})
		}
	}
}

func (p *port) report(own *mailbox, peer netip.AddrPort, peerQPN uint32, fault *sys.UDPFault) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, m := range p.boxes {
		if m.peer == peer && m.peerQPN == peerQPN {
			m.fault.Store(fault)
			p.list(m, own)
		}
	}
}

// shares divides the socket's buffer among the tenants that have had more than acknowledgements in this
// term or the last.
type shares struct {
	buffer           int
	term             uint64
	termEnds         time.Duration
	active, previous int
	each             atomic.Int64 // in bytes, as the kernel counts them; anyone may read it
}

func (s *shares) divide(buffer int) {
	s.buffer = buffer * 3 / 4 // the kernel gives up to a quarter back late
	s.each.Store(int64(s.buffer))
}

func (s *shares) noteActive(m *mailbox, now time.Duration, packet []byte) {
	if now >= s.termEnds {
		if s.previous = s.active; now >= s.termEnds+rc.GrantTerm {
			s.previous = 0
		}
		s.term, s.termEnds, s.active = s.term+1, now+rc.GrantTerm, 0
	}
	if ib.Opcode(packet[0]) != ib.Acknowledge {
		m.term, s.active = s.term, s.active+1
		s.each.Store(int64(s.buffer / max(s.active, s.previous)))
	}
}

// packets returns a tenant's share in packets. One that arrives alone takes about twice its size.
func (s *shares) packets(mtu int) int { return max(int(s.each.Load())/(2*mtu+768), 1) }
