// Package hostaddr decides which of this host's addresses a peer can use. Its
// functions send no packets, and are safe for concurrent use.
package hostaddr

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

// Advertisable lists the addresses worth giving to peer, best first. The zero
// Addr stands for a peer that could be anywhere.
func Advertisable(peer netip.Addr) ([]netip.Addr, error) {
	addresses, err := All()
	if err != nil {
		return nil, err
	}
	return choose(addresses, peer, RouteSource), nil
}

// IsLocal reports whether addr belongs to this network namespace.
func IsLocal(addr netip.Addr) (bool, error) {
	if addr.IsLoopback() {
		return true, nil
	}
	addresses, err := All()
	return slices.ContainsFunc(addresses, func(a Address) bool { return a.IP == addr.WithZone("") }), err
}

// IsUp reports whether addr belongs to an interface that is up.
func IsUp(addr netip.Addr) (bool, error) {
	addresses, err := All()
	return slices.ContainsFunc(addresses, func(a Address) bool { return a.Link.Flags&net.FlagUp != 0 && a.standsFor(addr) }), err
}

// InterfaceOf returns the first interface that has addr, or else the error EADDRNOTAVAIL.
func InterfaceOf(addr netip.Addr) (*net.Interface, error) {
	addresses, err := All()
	if err != nil {
		return nil, err
	}
	for _, a := range addresses {
		if a.standsFor(addr.Unmap()) {
			return a.Link, nil
		}
	}
	return nil, syscall.EADDRNOTAVAIL
}

// ZoneIndex returns the index of the interface that an address's zone gives by name or number, or zero.
func ZoneIndex(addr netip.Addr) uint32 {
	zone := addr.Zone()
	if index, err := strconv.ParseUint(zone, 10, 32); err == nil || zone == "" {
		return uint32(index)
	}
	if link, err := net.InterfaceByName(zone); err == nil {
		return uint32(link.Index)
	}
	return 0
}

// AddrPort converts the address of a TCP or UDP socket, with IPv4 unmapped.
func AddrPort(addr net.Addr) netip.AddrPort {
	converter, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	a := converter.AddrPort()
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}

// An Address is one of this host's. It is a plain value, but those of one interface share its Link.
type Address struct {
	IP      netip.Addr // unmapped, and without a zone
	Network *net.IPNet
	Link    *net.Interface
}

// All lists the addresses of this network namespace, in the order of their interfaces.
func All() ([]Address, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	var addresses []Address
	for i := range links {
		prefixes, _ := links[i].Addrs() // an interface that has just vanished has none
		for _, prefix := range prefixes {
			if network, ok := prefix.(*net.IPNet); ok {
				ip, _ := netip.AddrFromSlice(network.IP)
				addresses = append(addresses, Address{ip.Unmap(), network, &links[i]})
			}
		}
	}
	return addresses, nil
}

// standsFor reports whether addr is a, or both are of loopback.
func (a Address) standsFor(addr netip.Addr) bool {
	return a.IP == addr.WithZone("") || a.IP.IsLoopback() && addr.IsLoopback()
}

// privateBridge is compiled at its first use, so that programs which never choose an address don't link regexp.
var privateBridge struct {
	compile sync.Once
	names   *regexp.Regexp
}

// isPrivateBridge reports whether an interface is a container engine's or a hypervisor's, which has the same address on every host.
func isPrivateBridge(name string) bool {
	privateBridge.compile.Do(func() {
		privateBridge.names = regexp.MustCompile(
			`^((docker|podman|cni|cni-podman|nerdctl|virbr|lxcbr|lxdbr|incusbr)\d+|br-[0-9a-f]{12}|docker_gwbridge|kube-ipvs0|nodelocaldns|` +
				`vEthernet \((WSL.*|Default Switch|nat)\))$`)
	})
	return privateBridge.names.MatchString(name)
}

func (a Address) reachable() bool {
	const working = net.FlagUp | net.FlagRunning
	return a.Link.Flags&(working|net.FlagLoopback) == working && a.IP.IsGlobalUnicast() && !isPrivateBridge(a.Link.Name)
}

// anywhere holds documentation addresses, whose route is the default one.
var anywhere = []netip.Addr{netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("2001:db8:ffff::1")}

func choose(addresses []Address, peer netip.Addr, source func(netip.Addr) (netip.Addr, bool)) []netip.Addr {
	var reachable, first []netip.Addr
	for _, a := range addresses {
		if a.reachable() && (!peer.IsValid() || a.IP.Is4() == peer.Is4()) {
			reachable = append(reachable, a.IP)
		}
	}
	if peer.IsValid() && !peer.IsUnspecified() {
		routed, ok := source(peer)
		if !ok || routed.IsLoopback() && !peer.IsLoopback() {
			return nil
		}
		first = append(first, routed)
	} else {
		for _, far := range anywhere {
			if routed, ok := source(far); ok && slices.Contains(reachable, routed) {
				first = append(first, routed)
			}
		}
	}
	return append(first, slices.DeleteFunc(reachable, func(ip netip.Addr) bool { return slices.Contains(first, ip) })...)
}

// RouteSource returns the address that the kernel would send to peer from, if there is a
// route. Connecting a UDP socket asks for that, and sends nothing.
func RouteSource(peer netip.Addr) (netip.Addr, bool) {
	const anyPort = 9
	source, err := connectedSource(netip.AddrPortFrom(peer, anyPort))
	return source, err == nil && !source.IsUnspecified()
}
