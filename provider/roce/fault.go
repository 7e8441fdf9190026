//go:build linux

package roce

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// This file takes the network's reports on packets that it couldn't deliver, for the owner of the port's link.
// The kernel queues them apart, so they overtake packets, which may be the last of a peer that has ended since.
// Each is therefore passed on only behind all that came before it.

// maxFaults is how many a pass takes.
const maxFaults = 64

// takeFaults is called once ordinary passes have read the backlog. It reports whether own took a packet.
func (p *port) takeFaults(own *mailbox, now time.Duration) bool {
	p.overtaken = 0
	for range maxFaults {
		fault, ok := p.reader.Fault()
		if !ok {
			break
		}
		moved, found := p.readBacklog(own, now) // it may have come only just now, and packets before it
		if p.takeFault(own, &fault); found {
			return moved
		}
	}
	return false
}

// takeFault passes on a report that ends a connection. One that a host or a network can't be reached
// may be of a moment, and is left to the timeout.
func (p *port) takeFault(own *mailbox, fault *sys.UDPFault) {
	switch {
	case len(fault.Bytes) < ib.BaseSize:
	case ib.DestQP(fault.Bytes) == managerQP:
		p.device.manager.takeFault(fault)
	case ib.Opcode(fault.Bytes[0]).Datagram():
		p.bounce(own, fault)
	case fault.Err == syscall.ECONNREFUSED || fault.Err == syscall.EMSGSIZE:
		p.report(own, fault.Remote, ib.DestQP(fault.Bytes), &sys.UDPFault{Err: fault.Err, MTU: fault.MTU})
	}
}

// bounce tells the sender of a datagram that the port is closed, if it wants to know, behind what is in its mailbox.
func (p *port) bounce(own *mailbox, fault *sys.UDPFault) {
	var packet ib.Packet
	if fault.Err != syscall.ECONNREFUSED || packet.Parse(fault.Bytes[:len(fault.Bytes)&^3]) != nil {
		return
	}
	p.mu.RLock()
	defer p.mu.RUnlock()
	if m := p.boxes[packet.SourceQP]; m != nil {
		if s, ok := m.Tenant.(*station); ok && s.qp.bounced.Load() != nil {
			p.origin = origin{bounced: true}
			p.post(m, own, packet.Payload)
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
