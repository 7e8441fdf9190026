//go:build linux

package roce

import (
	"errors"
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A checker verifies and decodes packets, and counts those that it drops. It belongs to one goroutine at a time.
type checker struct {
	packet ib.Packet
	local  netip.Addr
	remote netip.AddrPort
	route  ib.Route
}

// open returns the headers of a packet that came to a UDP port, until the next call, or nil. An unknown
// opcode of the reliable service is passed on, since that has a NAK for it.
func (c *checker) open(counters *counters, port uint16, from *origin, b []byte) *ib.Packet {
	if from.remote != c.remote || from.local != c.local {
		c.local, c.remote = from.local, from.remote
		c.route.Init(from.remote, netip.AddrPortFrom(from.local, port))
	}
	if !c.route.Check(b, from.index) {
		counters.badCRC.Add(1)
		return nil
	}
	p := &c.packet
	if err := p.Parse(b[:len(b)-ib.CRCSize]); err != nil && (!errors.Is(err, ib.ErrOpcode) || !p.Opcode.Reliable()) {
		counters.malformed.Add(1)
		return nil
	}
	const partition = 0x7fff // the other bit says whether the sender is a full member, as this end is
	if p.PKey&partition != partition {
		counters.misaddressed.Add(1)
		return nil
	}
	return p
}
