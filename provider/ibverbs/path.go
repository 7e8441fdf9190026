package ibverbs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// defaultHops is IP's usual time to live. Multicast keeps to one link.
	defaultHops = 64
	// subnetBytes is the prefix of a GID on InfiniBand.
	subnetBytes = 8
)

// pathFrom describes the way from a port to one device, or to a group on RoCE.
func (d *device) pathFrom(p *port, path verbs.Path) (ibv.AHAttr, error) {
	dest := addrOf(path.GID)
	attr := ibv.AHAttr{Port: p.number, ServiceLevel: chosen(d.options.ServiceLevel, 0)}
	switch {
	case p.ethernet() && path.GID == verbs.GID{}:
		return attr, fmt.Errorf("%w: a peer on RoCE needs a GID", verbs.ErrInvalid)
	case p.ethernet() && path.UDPPort != 0 && path.UDPPort != ib.Port:
		return attr, fmt.Errorf("%w: the peer is at UDP port %d, but an adapter reaches only %d; give the peer an address "+
			"of its own with DARTER_ROCE_ADDR", verbs.ErrInvalid, path.UDPPort, ib.Port)
	case !p.ethernet() && path.LID == 0:
		return attr, fmt.Errorf("%w: a peer on InfiniBand needs a LID", verbs.ErrInvalid)
	case !p.ethernet():
		attr.LID = path.LID
	}
	source, err := d.sourceFor(p, path)
	if err != nil {
		return attr, err
	}
	otherSubnet := path.GID != verbs.GID{} && [subnetBytes]byte(path.GID[:]) != [subnetBytes]byte(source.GID[:])
	if p.ethernet() || otherSubnet || p.attr.Flags&ibv.PortNeedsGRH != 0 {
		attr.Global, attr.GID, attr.SourceIndex = 1, path.GID, uint8(source.Index)
		attr.TrafficClass, attr.HopLimit = cmp.Or(path.TrafficClass, chosen(d.options.TrafficClass, 0)), cmp.Or(path.HopLimit, defaultHops)
		if dest.IsMulticast() {
			attr.HopLimit = max(path.HopLimit, 1)
		}
	}
	return attr, nil
}

// sourceFor returns the GID to send from.
func (d *device) sourceFor(p *port, path verbs.Path) (ibv.GIDEntry, error) {
	dest := addrOf(path.GID)
	fitting := slices.DeleteFunc(slices.Clone(p.gids), func(e ibv.GIDEntry) bool {
		return path.Source != verbs.GID{} && path.Source != e.GID || p.ethernet() && addrOf(e.GID).Is4() != dest.Is4()
	})
	switch {
	case len(fitting) == 0 && path.Source != verbs.GID{}:
		return ibv.GIDEntry{}, fmt.Errorf("%w: %v can't be reached from %v; choose one of the device's GIDs of the same family",
			verbs.ErrInvalid, dest, addrOf(path.Source))
	case len(fitting) == 0:
		return ibv.GIDEntry{}, fmt.Errorf("%w: port %d of %s has no usable GID for reaching %v; give it an address of that "+
			"family with ip addr add ADDRESS/BITS dev %s, as root", verbs.ErrInvalid, p.number, d.name, dest, d.interfaceOf(p.number, p.gids))
	case len(fitting) > 1 && p.ethernet() && !dest.IsMulticast() && addrOf(fitting[0].GID) != d.options.Addr:
		routed, _ := hostaddr.RouteSource(dest)
		if i := slices.IndexFunc(fitting, func(e ibv.GIDEntry) bool {
			return addrOf(e.GID) == routed || dest.IsLinkLocalUnicast() && addrOf(e.GID).IsLinkLocalUnicast()
		}); i >= 0 {
			return fitting[i], nil
		}
	}
	return fitting[0], nil
}

// prefer applies the options to a path that the connection manager found.
func (d *device) prefer(attr *ibv.AHAttr) {
	attr.ServiceLevel = chosen(d.options.ServiceLevel, attr.ServiceLevel)
	if attr.Global != 0 {
		attr.TrafficClass = chosen(d.options.TrafficClass, attr.TrafficClass)
	}
}
