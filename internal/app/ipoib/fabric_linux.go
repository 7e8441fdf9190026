package ipoib

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/internal/app/ipoib/neighbour"
	"github.com/darter-rdma/darter/internal/wire/inet"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
	"github.com/darter-rdma/darter/verbs"
)

// The broadcast groups of the default partition, whose key is 0xffff.
var (
	usualGroup  = netip.MustParseAddr("ff12:401b:ffff::ffff:ffff")
	usualGroup4 = netip.MustParseAddr("239.192.255.255")
)

// A fabric is an interface's objects on its device. Its fields don't change.
type fabric struct {
	device    *verbs.Device
	pd        *verbs.PD
	lanes     []*lane // the first is in the link-layer address and in the group
	self      neighbour.Peer
	broadcast *link
}

func openFabric(device *verbs.Device, lanes int, group netip.Addr) (*fabric, error) {
	if !device.Capabilities().Datagrams {
		return nil, fmt.Errorf("this device of %s has no datagrams; use shm, roce, or an adapter for InfiniBand or RoCE", device.Transport())
	}
	pd, err := device.NewPD()
	if err != nil {
		return nil, err
	}
	f := &fabric{device: device, pd: pd}
	if err = f.openLanes(lanes); err == nil {
		err = f.join(group)
	}
	if err != nil {
		return nil, errors.Join(err, f.closeLanes(), f.close())
	}
	return f, nil
}

func (f *fabric) openLanes(count int) error {
	for n := range count {
		f.lanes = append(f.lanes, new(lane))
		if err := f.lanes[n].open(f.device, f.pd); err != nil {
			return err
		}
		f.self.Traits.QPNs[n] = f.lanes[n].qp.Number()
	}
	a, err := f.lanes[0].qp.Address()
	f.self.Link, f.self.LID, f.self.UDPPort, f.self.Traits.Queues = wire.LinkAddr{QPN: a.QPN, GID: a.GID}, a.LID, a.UDPPort, uint8(count)
	return err
}

// join enters the broadcast group, whose MTU is the link's.
func (f *fabric) join(group netip.Addr) error {
	if f.gid().Is4() {
		group = cmp.Or(group, usualGroup4)
	}
	group = cmp.Or(group, usualGroup)
	ah, err := f.pd.NewAH(verbs.Path{GID: group.As16(), Source: f.self.Link.GID})
	if err == nil {
		f.broadcast = newLink(ah, ah.MTU()-wire.HeaderSize, []uint32{verbs.MulticastQPN})
		f.self.Traits.MTU = uint16(f.broadcast.mtu)
		err = f.lanes[0].qp.Attach(group.As16())
	}
	if err != nil {
		return fmt.Errorf("join the broadcast group %v from %v: %w", group, f.gid(), err)
	}
	return nil
}

func (f *fabric) gid() netip.Addr { return netip.AddrFrom16(f.self.Link.GID).Unmap() }

func (f *fabric) mtu() int { return f.broadcast.mtu }

// admits checks an interface's addresses against the fabric.
func (f *fabric) admits(o *Options) error {
	overIP := f.device.Wire() == "roce"
	for _, prefix := range o.Addresses {
		switch {
		case prefix.Addr().Is6() && f.mtu() < inet.MinMTU6:
			return fmt.Errorf("the device leaves an MTU of %d, and IPv6 needs %d; drop --addr %v, or give the fabric datagrams of 2048 bytes, "+
				"which on Ethernet takes an MTU of 2200", f.mtu(), inet.MinMTU6, prefix)
		case overIP && o.Namespace == "" && prefix.Contains(f.gid()) && !f.gid().IsLinkLocalUnicast():
			return fmt.Errorf("--addr %v covers the device's own address, %v, so its datagrams would loop; choose another subnet", prefix, f.gid())
		}
	}
	return nil
}

func pathTo(peer *neighbour.Peer) verbs.Path {
	return verbs.Path{GID: peer.Link.GID, LID: peer.LID, UDPPort: peer.UDPPort}
}

// linkTo may take seconds on an adapter. It is safe for concurrent use.
func (f *fabric) linkTo(peer *neighbour.Peer) (*link, error) {
	path := pathTo(peer)
	path.Source = f.self.Link.GID
	ah, err := f.pd.NewAH(path)
	if err != nil {
		return nil, err
	}
	mtu := min(f.mtu(), ah.MTU()-wire.HeaderSize)
	if t := &peer.Traits; t.Queues > 0 {
		return newLink(ah, min(mtu, int(t.MTU)), slices.Clone(t.QPNs[:t.Queues])), nil
	}
	return newLink(ah, mtu, []uint32{peer.Link.QPN}), nil
}

// sent reports whether a datagram is the group's copy of one of the interface's own.
func (f *fabric) sent(c *verbs.Completion, received []byte) bool {
	self := &f.self
	if !slices.Contains(self.Traits.QPNs[:self.Traits.Queues], c.SourceQPN) {
		return false
	}
	from, err := verbs.ReturnPath(*c, received)
	if c.Headerless {
		return from.LID == self.LID
	}
	return err == nil && from.GID == self.Link.GID && (from.UDPPort == 0 || self.UDPPort == 0 || from.UDPPort == self.UDPPort)
}

func (f *fabric) closeLanes() (err error) {
	for _, l := range f.lanes {
		err = errors.Join(err, l.close())
	}
	return err
}

// close follows closeLanes, and the release of the links to neighbours.
func (f *fabric) close() error {
	if f.broadcast != nil {
		f.broadcast.release()
	}
	return f.pd.Close()
}
