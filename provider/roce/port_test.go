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
)

// A disconnection needs its last acknowledgement, which may lie behind a packet for a queue pair that is busy.
func TestCatchingUpPassesABusyTenant(t *testing.T) {
	opened, err := Open(Options{Addr: netip.MustParseAddr("127.0.0.1"), UDPPort: rig.SparePort()})
	rig.Check(t, err)
	rig.CloseAtEnd(t, opened)
	d := driver.Unwrap(opened).(*device)
	p, err := d.needPort()
	rig.Check(t, err)
	peer, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(p.socket.Addr()))
	rig.Check(t, err)
	rig.CloseAtEnd(t, peer)

	p.office.Link.Lock() // or the background would read
	defer p.office.Link.Release()
	var boxes [2]mailbox
	for i := range boxes {
		m := &boxes[i]
		m.number, m.Link = uint32(100+i), new(progress.Link)
		m.Link.InitAlone(d.Monitor())
		m.Link.Lock()
		defer m.Link.Unlock()
		p.enter(m)
		defer p.leave(m)
		ack, b := ib.Packet{Opcode: ib.Acknowledge, DestQP: m.number}, make([]byte, ib.MaxHeaders)
		ack.Put(b, 0)
		_, err := peer.Write(b)
		rig.Check(t, err)
	}
	if p.catchUp(); boxes[0].Empty() || boxes[1].Empty() {
		t.Error("a packet was left in the socket")
	}
}
