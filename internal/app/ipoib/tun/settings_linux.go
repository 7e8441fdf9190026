package tun

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// ErrGone means that somebody has deleted the interface, or taken it out of its namespace.
var ErrGone = errors.New("the interface has been deleted, or moved to another network namespace")

// Settings is what the kernel knows of an interface, and doesn't tell with each packet.
type Settings struct {
	// Addresses is empty while the interface is down, when the kernel keeps those of IPv4 but doesn't serve them.
	Addresses []netip.Prefix
	// Forwards means that the host is a router of IPv6 there.
	Forwards bool
	// Routes has those of all tables, with the best for any address first: by longest prefix, then lowest metric.
	Routes []Route
}

// A Route leads out through the interface.
type Route struct {
	Prefix netip.Prefix
	// Gateway isn't set if the addresses are on the link.
	Gateway netip.Addr
	// Broadcast means that they stand for all who are.
	Broadcast bool

	metric int
}

// Changed returns a channel that gets a signal when the Settings may have changed.
func (i *Interface) Changed() <-chan struct{} { return i.changed }

func (i *Interface) watchNews() {
	for {
		// The socket may overflow, but what the lost messages said doesn't matter either.
		if _, _, err := i.news.Receive(); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
		select {
		case i.changed <- struct{}{}:
		default:
		}
	}
}

// Settings returns the present ones, which belong to the caller. It is for one goroutine at a time.
func (i *Interface) Settings() (s Settings, err error) {
	link, err := i.netlink.LinkByIndex(i.link.Attrs().Index)
	if _, gone := errors.AsType[netlink.LinkNotFoundError](err); gone {
		return s, ErrGone
	}
	if err == nil && link.Attrs().Flags&net.FlagUp != 0 {
		if err = i.list(link, &s); err == nil {
			s.Forwards, err = i.forwards()
		}
	}
	if err != nil {
		return s, fmt.Errorf("list the addresses and routes of %s: %w", i.name, err)
	}
	slices.SortStableFunc(s.Routes, func(a, b Route) int { return cmp.Or(b.Prefix.Bits()-a.Prefix.Bits(), cmp.Compare(a.metric, b.metric)) })
	return s, nil
}

func (i *Interface) list(link netlink.Link, s *Settings) error {
	addresses, err := i.netlink.AddrList(link, netlink.FAMILY_ALL)
	err = unlessInterrupted(err)
	for _, a := range addresses {
		s.Addresses = append(s.Addresses, prefixOf(a.IPNet))
	}
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		anyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
		err = cmp.Or(err, unlessInterrupted(i.netlink.RouteListFilteredIter(family, anyTable, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
			s.addRoute(&r, link.Attrs().Index)
			return true
		})))
	}
	return err
}

// forwards asks for the sysctl net.ipv6.conf.IFACE.forwarding, whose file is of the caller's namespace.
func (i *Interface) forwards() (bool, error) {
	const indexAttribute, forwardingAttribute = 1, 2 // of linux/netconf.h
	family := &nl.RtGenMsg{RtGenmsg: unix.RtGenmsg{Family: unix.AF_INET6}}
	request := nl.NewNetlinkRequest(unix.RTM_GETNETCONF, 0)
	request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: i.netconf}
	request.AddData(family)
	request.AddData(nl.NewRtAttr(indexAttribute, nl.Uint32Attr(uint32(i.link.Attrs().Index))))
	answers, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNETCONF)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) { // the interface has no IPv6, or the kernel
		return false, nil
	}
	if err != nil || len(answers) == 0 {
		return false, err
	}
	attributes, err := nl.ParseRouteAttr(answers[0][family.Len():])
	for _, a := range attributes {
		if a.Attr.Type == forwardingAttribute {
			return nl.NativeEndian().Uint32(a.Value) != 0, nil
		}
	}
	return false, err
}

// unlessInterrupted lets a listing pass that a change has overtaken, since that signals for another.
func unlessInterrupted(err error) error {
	if errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil
	}
	return err
}

// addRoute takes the first of a route's paths that leads through the interface, if any does.
func (s *Settings) addRoute(r *netlink.Route, index int) {
	paths := append([]*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}, r.MultiPath...)
	n := slices.IndexFunc(paths, func(p *netlink.NexthopInfo) bool { return p.LinkIndex == index })
	if n < 0 || r.Dst == nil || r.Type != unix.RTN_UNICAST && r.Type != unix.RTN_BROADCAST {
		return
	}
	gateway := paths[n].Gw
	if via, ok := paths[n].Via.(*netlink.Via); ok {
		gateway = via.Addr
	}
	s.Routes = append(s.Routes, Route{prefixOf(r.Dst), addrOf(gateway), r.Type == unix.RTN_BROADCAST, r.Priority})
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addrOf(network.IP), bits)
}
