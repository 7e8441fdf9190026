//go:build linux

package roce

import (
	"net/netip"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/mail"
	"github.com/darter-rdma/darter/internal/sys"
)

// An origin is what the socket says of a packet.
type origin struct {
	local  netip.Addr
	remote netip.AddrPort
	class  uint8
	// bounced means that it is instead the start of the tenant's own payload, for which nobody was there.
	bounced bool
	// index is the packet's place in its train, and so likely its IPv4 identification.
	index uint16
}

// congestionBits are those of ECN in a traffic class. A congested router sets both.
const congestionBits = 3

func (o *origin) marked() bool { return o.class&congestionBits == congestionBits }

// A mailbox is a queue pair's place at the port.
type mailbox struct {
	mail.Box[origin]
	// These don't change. A connection has a peer, by which the network's reports find it.
	number  uint32
	peer    netip.AddrPort
	peerQPN uint32

	fault atomic.Pointer[sys.UDPFault]
	term  rc.Term // belongs to the owner of the port's link
}
