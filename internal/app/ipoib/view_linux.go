package ipoib

import (
	"net/netip"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/app/ipoib/tun"
	"github.com/darter-rdma/darter/verbs"
)

// A link is the way to a neighbour, or to the group. It is safe for concurrent use.
type link struct {
	ah   *verbs.AH
	mtu  int
	qpns []uint32

	// holders counts its maker, and the batches whose requests still need the handle.
	holders atomic.Int32
	used    atomic.Bool
}

func newLink(ah *verbs.AH, mtu int, qpns []uint32) *link {
	l := &link{ah: ah, mtu: mtu, qpns: qpns}
	l.holders.Store(1)
	return l
}

// hold keeps the link open until release, and reports false if it is too late for that.
func (l *link) hold() bool {
	for {
		n := l.holders.Load()
		if n == 0 || l.holders.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
}

func (l *link) release() {
	if l.holders.Add(-1) == 0 {
		_ = l.ah.Close() // a handle that stays open fails the closing of its domain, which is reported
	}
}

// A view is what the resolver knew at one time. It doesn't change.
type view struct {
	routes    []tun.Route
	links     map[netip.Addr]*link
	broadcast *link
}

var everybody = netip.AddrFrom4([4]byte{255, 255, 255, 255})

// next returns the next hop for a destination, and the link to that, or nil if none is known.
func (v *view) next(dest netip.Addr) (hop netip.Addr, _ *link) {
	if dest.IsMulticast() || dest == everybody {
		return dest, v.broadcast
	}
	for i := range v.routes {
		switch r := &v.routes[i]; {
		case !r.Prefix.Contains(dest):
		case r.Broadcast:
			return dest, v.broadcast
		case r.Gateway.IsValid():
			return r.Gateway, v.links[r.Gateway]
		default:
			return dest, v.links[dest]
		}
	}
	return dest, v.links[dest]
}
