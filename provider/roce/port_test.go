//go:build linux

package roce

import (
	"net"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

func openOnLoopback(t *testing.T) (*verbs.Device, *port) {
	t.Helper()
	opened, err := Open(Options{Addr: netip.MustParseAddr("127.0.0.1"), UDPPort: rig.SparePort()})
	rig.Check(t, err)
	rig.CloseAtEnd(t, opened)
	p, err := driver.Unwrap(opened).(*device).needPort()
	rig.Check(t, err)
	return opened, p
}

// heldPort returns a port that only the test reads, and a peer's socket.
func heldPort(t *testing.T) (*port, *net.UDPConn) {
	t.Helper()
	_, p := openOnLoopback(t)
	peer, err := net.DialUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: rig.SparePort()}, net.UDPAddrFromAddrPort(p.socket.Addr()))
	rig.Check(t, err)
	t.Cleanup(func() { _ = peer.Close() }) // the test may have done so
	p.office.Link.Lock()
	t.Cleanup(p.office.Link.Release)
	return p, peer
}

// A busyTenant has its link held, and counts its packets.
type busyTenant struct {
	mailbox
	taken int
}

func (b *busyTenant) Take(*origin, []byte) bool {
	b.taken++
	return true
}

func enterBusyTenant(t *testing.T, p *port, number uint32) *busyTenant {
	b := new(busyTenant)
	b.number, b.Link, b.Tenant = number, new(progress.Link), b
	b.Link.InitAlone(p.device.Monitor())
	b.Link.Lock()
	t.Cleanup(b.Link.Unlock)
	p.enter(&b.mailbox)
	t.Cleanup(func() { p.leave(&b.mailbox) })
	return b
}

func acknowledgementFor(qp uint32) []byte {
	ack, b := ib.Packet{Opcode: ib.Acknowledge, DestQP: qp}, make([]byte, ib.MaxHeaders)
	ack.Put(b, 0)
	return b
}

// A disconnection needs its last acknowledgement, which may lie behind a packet for a queue pair that is busy.
func TestCatchingUpPassesABusyTenant(t *testing.T) {
	p, peer := heldPort(t)
	tenants := []*busyTenant{enterBusyTenant(t, p, 100), enterBusyTenant(t, p, 101)}
	for _, b := range tenants {
		_, err := peer.Write(acknowledgementFor(b.number))
		rig.Check(t, err)
	}
	if p.catchUp(); tenants[0].Empty() || tenants[1].Empty() {
		t.Error("a packet was left in the socket")
	}
}
