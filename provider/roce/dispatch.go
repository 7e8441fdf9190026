//go:build linux

package roce

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// This file reads the socket, for the owner of the port's link.

// managerQP is the queue pair of connection management.
const managerQP = 1

// dispatch reads once, and reports whether own took a packet. The caller owns that mailbox's link too,
// unless it is nil.
func (p *port) dispatch(own *mailbox, now time.Duration) bool {
	datagrams, faults := p.reader.Read()
	moved := p.handOut(datagrams, own, now)
	if faults {
		moved = p.takeFaults(own, now) || moved
	}
	if p.office.Listed() {
		p.office.Signal(own == nil)
	}
	return moved
}

// readToEnd hands out all that the socket holds. Peers may keep filling it, so it stops at more than could
// have been there.
func (p *port) readToEnd(own *mailbox, now time.Duration) (moved bool) {
	const overhead = 256 // less than the kernel charges for a datagram
	for left := 2 * p.buffer; left > 0; left -= overhead {
		datagrams, _ := p.reader.Read()
		if moved = p.handOut(datagrams, own, now) || moved; !p.reader.More() {
			break
		}
		for i := range datagrams {
			left -= overhead + len(datagrams[i].Bytes)
		}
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

// maxFaults is how many of the network's reports a pass takes.
const maxFaults = 64

// takeFaults passes on each report behind the packets that it has overtaken in the kernel: those may be
// the last acknowledgements of a peer that has ended since. It reports whether own took a packet.
func (p *port) takeFaults(own *mailbox, now time.Duration) (moved bool) {
	for range maxFaults {
		fault, ok := p.reader.Fault()
		if !ok {
			break
		}
		moved = p.readToEnd(own, now) || moved
		if p.takeFault(own, &fault); p.reader.More() { // a socket's worth is enough for one pass
			break
		}
	}
	return moved
}

// takeFault passes on a report that ends a connection. One that a host or a network can't be reached
// may be of a moment, and is left to the timeout.
func (p *port) takeFault(own *mailbox, fault *sys.UDPFault) {
	switch {
	case len(fault.Bytes) < ib.BaseSize:
	case ib.DestQP(fault.Bytes) == managerQP:
		p.device.manager.takeFault(fault)
	case ib.Opcode(fault.Bytes[0]).Datagram():
		p.bounce(fault)
	case fault.Err == syscall.ECONNREFUSED || fault.Err == syscall.EMSGSIZE:
		p.report(own, fault.Remote, ib.DestQP(fault.Bytes), &sys.UDPFault{Err: fault.Err, MTU: fault.MTU})
	}
}

// bounce tells the sender of a datagram that the port is closed, if it wants to know.
func (p *port) bounce(fault *sys.UDPFault) {
	var packet ib.Packet
	if fault.Err != syscall.ECONNREFUSED || packet.Parse(fault.Bytes[:len(fault.Bytes)&^3]) != nil {
		return
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if m := p.boxes[packet.SourceQP]; m != nil {
		if s, ok := m.Tenant.(*station); ok && s.qp.bounced.Load() != nil {
			(*s.qp.bounced.Load())(packet.Payload)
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
