//go:build linux

package roce

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file chooses addresses and MTUs.

func randomPSN() uint32 { return rand.Uint32() & ib.NumberMask }

func validMTU(mtu int) bool { return mtu >= ib.MinMTU && mtu <= ib.MaxMTU && mtu&(mtu-1) == 0 }

// fitMTU returns the largest of the device's MTUs whose packets fit a link, or zero.
func (d *device) fitMTU(linkMTU int, to netip.Addr) int {
	const udpHeader, ipv4Header, ipv6Header = 8, 20, 40
	room := linkMTU - ipv6Header - udpHeader - ib.MaxHeaders - ib.CRCSize
	if to.Is4() {
		room += ipv6Header - ipv4Header
	}
	if room < ib.MinMTU {
		return 0
	}
	return min(1<<(bits.Len(uint(room))-1), d.options.MTU)
}

// routeTo returns the source address and the MTU for a peer. If local is valid, that is the source.
func (d *device) routeTo(local netip.Addr, peer netip.AddrPort) (source netip.Addr, mtu int, err error) {
	if !local.IsValid() {
		local = d.options.Addr
	}
	if local.IsValid() && local.Is4() != peer.Addr().Is4() {
		return source, 0, fmt.Errorf("%w: this end has the address %v, which is of another family than the peer's, %v", verbs.ErrInvalid, local, peer.Addr())
	}
	source, linkMTU, err := sys.PathMTU(local, peer)
	if err != nil {
		return source, 0, fmt.Errorf("find the route to %v: %w", peer.Addr(), err)
	}
	if mtu = d.fitMTU(linkMTU, peer.Addr()); mtu == 0 {
		return source, 0, fmt.Errorf("%w: the route to %v has an MTU of %d, too little for RoCE's smallest packets", verbs.ErrLimit, peer.Addr(), linkMTU)
	}
	return source, mtu, nil
}

// A homeSearch is the latest result of findHome.
type homeSearch struct {
	mu    sync.Mutex
	begun atomic.Uint64 // counts the searches
	addr  netip.Addr
	mtu   int
	err   error
}

// home returns the address that is the device's GID when the peer isn't known, and the MTU of its interface.
// Listing the interfaces is slow, so callers share a search, but never one that began before their call.
func (d *device) home() (addr netip.Addr, mtu int, _ error) {
	s := &d.homeSearch
	before := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun.CompareAndSwap(before, before+1) {
		s.addr, s.mtu, s.err = d.findHome()
	}
	return s.addr, s.mtu, s.err
}

func (d *device) findHome() (addr netip.Addr, mtu int, _ error) {
	if addr = d.options.Addr; !addr.IsValid() {
		addresses, err := hostaddr.Advertisable(netip.Addr{})
		if err != nil {
			return addr, 0, err
		}
		addr = append(addresses, netip.AddrFrom4([4]byte{127, 0, 0, 1}))[0]
	}
	link, err := hostaddr.InterfaceOf(addr)
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		err = fmt.Errorf("%w: no interface has the address %v", verbs.ErrInvalid, addr)
	}
	if err != nil {
		return addr, 0, err
	}
	return addr, max(d.fitMTU(link.MTU, addr), ib.MinMTU), nil
}

// peerOf returns where packets for a GID and a UDP port go.
func (d *device) peerOf(gid verbs.GID, udpPort uint16) netip.AddrPort {
	addr := netip.AddrFrom16(gid).Unmap()
	if addr.IsLinkLocalUnicast() && addr.Is6() {
		addr = addr.WithZone(d.options.Addr.Zone())
	}
	if udpPort == 0 {
		udpPort = ib.Port
	}
	return netip.AddrPortFrom(addr, udpPort)
}
