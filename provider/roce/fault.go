//go:build linux

package roce

import (
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// This file takes the network's reports on packets that it couldn't deliver, for the owner of the port's link.
// The kernel queues them apart, so they overtake packets, which may be the last of a peer that has ended since.
// Each is therefore passed on only behind all that came before it.

// maxFaults is the size of a batch. While one waits, further reports stay in the kernel.
const maxFaults = 256

// A faultBatch is the reports that wait for the packets that they may have overtaken.
type faultBatch struct {
	reports []sys.UDPFault
	// ahead is the most that may be left of those packets, as the socket counts them. It ends the wait if
	// peers never let the socket run dry.
	ahead int
}

func (b *faultBatch) waiting() bool { return len(b.reports) > 0 }

func (b *faultBatch) collect(from *sys.UDPReader, capacity int) {
	b.ahead = capacity + sys.MaxTrain // a socket admits one datagram too many
	for len(b.reports) < maxFaults {
		fault, ok := from.Fault()
		if !ok {
			return
		}
		fault.Bytes = slices.Clone(fault.Bytes)
		b.reports = append(b.reports, fault)
	}
}

func (b *faultBatch) count(read []sys.Datagram) {
	const overhead = 256 // less than the kernel charges for a datagram
	for i := range read {
		b.ahead -= overhead + len(read[i].Bytes)
	}
}

// followFaults ends a pass that has handed out some datagrams, and reports whether own took another packet.
// A backlog is left to further passes, so that tenants can empty their mailboxes.
func (p *port) followFaults(read []sys.Datagram, own *mailbox, now time.Duration) (moved bool) {
	batch := &p.faults
	if batch.waiting() {
		batch.count(read)
	} else if batch.collect(p.reader, p.capacity); !batch.waiting() {
		return false
	}
	// Without a second read, a port that gets a packet for every pass would never be seen dry.
	read, _ = p.reader.Read()
	moved = p.handOut(read, own, now)
	if batch.count(read); p.reader.Dry() || batch.ahead <= 0 {
		for i := range batch.reports {
			p.takeFault(own, &batch.reports[i])
		}
		batch.reports = nil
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
