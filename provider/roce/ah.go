//go:build linux

package roce

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// An ah implements driver.AH. It doesn't change.
type ah struct {
	local       netip.Addr
	remote      netip.AddrPort
	mtu         int
	class, hops uint8
}

func (a *ah) MTU() int { return a.mtu }

func (*ah) Close() error { return nil }

func (d *device) newAH(path verbs.Path) (_ driver.AH, err error) {
	a := &ah{remote: d.peerOf(path.GID, path.UDPPort), class: path.TrafficClass, hops: path.HopLimit}
	to, own := a.remote.Addr(), d.options.Addr
	if path.Source != (verbs.GID{}) {
		a.local = netip.AddrFrom16(path.Source).Unmap()
	}
	switch {
	case to.IsUnspecified():
		return nil, fmt.Errorf("%w: the GID must be an IP address", verbs.ErrInvalid)
	case a.local.IsMulticast() || a.local.IsUnspecified() || a.local.IsValid() && own.IsValid() && a.local != own.WithZone(""):
		return nil, fmt.Errorf("%w: the Source, %v, isn't one of the device's GIDs", verbs.ErrInvalid, a.local)
	case own.IsValid():
		a.local = own
	}
	if to.IsMulticast() {
		return a, d.aimAtGroup(a)
	}
	if to.Is6() && to.IsLinkLocalUnicast() && to.Zone() == "" || a.local.Is6() && a.local.IsLinkLocalUnicast() && a.local.Zone() == "" {
		var link *net.Interface
		if a.local, link, err = d.linkFor(a.local, to); err != nil {
			return nil, err
		}
		a.local, a.remote = d.canonical(a.local.WithZone(link.Name)), netip.AddrPortFrom(d.canonical(to.WithZone(link.Name)), a.remote.Port())
	}
	a.local, a.mtu, err = d.routeTo(a.local, a.remote)
	return a, err
}

func (d *device) aimAtGroup(a *ah) error {
	group := a.remote.Addr()
	local, link, err := d.linkFor(a.local, group)
	if err != nil {
		return err
	}
	p, err := d.needPort()
	if err == nil && group.Is6() && d.options.Addr.IsValid() {
		err = errors.Join(p.socket.SetGroupLink(link.Index), p.spare.SetGroupLink(link.Index))
	}
	a.local, a.remote, a.mtu = local.WithZone(link.Name), netip.AddrPortFrom(group, ib.Port), max(d.fitMTU(link.MTU, group), ib.MinMTU)
	return err
}

// linkFor returns the source and the interface for a destination that has no route of its own. Unless local
// is valid, they are those of the device's first GID in that family.
func (d *device) linkFor(local, to netip.Addr) (netip.Addr, *net.Interface, error) {
	addresses, err := d.ownAddresses()
	if err != nil {
		return local, nil, err
	}
	for _, own := range addresses {
		if own.IP.Is4() == to.Is4() && (!local.IsValid() || own.IP == local.WithZone("")) {
			return own.IP, own.Link, nil
		}
	}
	if local.IsValid() {
		return local, nil, fmt.Errorf("%w: %v can't be reached from %v; that must be a GID of the device, and of the same family", verbs.ErrInvalid, to, local)
	}
	return local, nil, fmt.Errorf("%w: the device has no GID in the family of %v", verbs.ErrInvalid, to)
}

// ownAddresses lists those that the device can use: its home, then by how far they reach.
func (d *device) ownAddresses() (addresses []hostaddr.Address, _ error) {
	home, _, err := d.home()
	if err != nil {
		return nil, err
	}
	all, err := hostaddr.All()
	zone, home := d.canonical(home).Zone(), home.WithZone("")
	for _, a := range all {
		if a.Link.Flags&net.FlagUp == 0 || zone != "" && zone != a.Link.Name {
			continue
		}
		if home.IsLoopback() && a.Network.Contains(home.AsSlice()) {
			a.IP = home // all of that network is this host
		}
		if a.IP == home || !d.options.Addr.IsValid() {
			addresses = append(addresses, a)
		}
	}
	rank := func(a hostaddr.Address) int {
		return slices.Index([]bool{a.IP == home, a.IP.IsGlobalUnicast(), !a.IP.IsLoopback(), true}, true)
	}
	slices.SortStableFunc(addresses, func(a, b hostaddr.Address) int { return rank(a) - rank(b) })
	return addresses, err
}

func (d *device) GIDs() (gids []verbs.GID, _ error) {
	addresses, err := d.ownAddresses()
	for _, own := range addresses {
		if gid := verbs.GID(own.IP.As16()); !slices.Contains(gids, gid) {
			gids = append(gids, gid)
		}
	}
	return gids, err
}
