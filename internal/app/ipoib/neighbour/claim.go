package neighbour

import (
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ipoib"
)

// defendEvery is RFC 5227's pause, which keeps two hosts with one address from answering each other for ever.
const defendEvery = 10 * time.Second

// A claim is an address of the interface itself.
type claim struct {
	netip.Prefix
	announcements       int
	announced, defended time.Time
}

// SetAddresses replaces the interface's own addresses. It announces the new ones, for those who knew an earlier holder.
func (t *Table) SetAddresses(addresses []netip.Prefix, now time.Time) {
	own := make([]*claim, len(addresses))
	for i, prefix := range addresses {
		if own[i] = t.claimTo(prefix.Addr()); own[i] == nil {
			own[i] = new(claim)
		}
		own[i].Prefix = prefix
		t.announce(own[i], now)
	}
	t.own = own
}

func (t *Table) claimTo(addr netip.Addr) *claim {
	for _, c := range t.own {
		if c.Addr() == addr {
			return c
		}
	}
	return nil
}

func (t *Table) announce(c *claim, now time.Time) {
	if c.announcements < broadcasts && now.Sub(c.announced) >= retry {
		c.announcements, c.announced = c.announcements+1, now
		t.host.Send(ipoib.Message{Kind: ipoib.Announcement, Sender: c.Addr()})
	}
}

func (t *Table) defend(c *claim, other ipoib.LinkAddr, now time.Time) {
	if now.Sub(c.defended) >= defendEvery {
		c.defended = now
		t.host.Conflict(c.Addr(), other)
		t.host.Send(ipoib.Message{Kind: ipoib.Announcement, Sender: c.Addr()})
	}
}

// sourceFor returns the address to ask from: one of the same subnet, or of the same family, or none.
func (t *Table) sourceFor(addr netip.Addr) netip.Addr {
	source := netip.IPv6Unspecified()
	if addr.Is4() {
		source = netip.IPv4Unspecified()
	}
	for _, c := range t.own {
		if c.Contains(addr) {
			return c.Addr()
		}
		if source.IsUnspecified() && c.Addr().Is4() == addr.Is4() {
			source = c.Addr()
		}
	}
	return source
}
