//go:build linux

package roce

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/verbs"
)

func (d *device) GIDs() (gids []verbs.GID, _ error) {
	addresses, err := d.ownAddresses()
	for _, own := range addresses {
		if gid := verbs.GID(own.IP.As16()); !slices.Contains(gids, gid) {
			gids = append(gids, gid)
		}
	}
	return gids, err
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
