//go:build linux

package roce

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter/internal/driver"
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
