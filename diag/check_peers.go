package diag

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unique"
)

// groupSites groups the sites that have a key, keeping their order.
func groupSites[K comparable](sites []site, key func(site) (K, bool)) [][]site {
	var groups [][]site
	index := map[K]int{}
	for _, s := range sites {
		k, ok := key(s)
		if !ok {
			continue
		}
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], s)
	}
	return groups
}

// oddSites returns the commonest value, and the sites that have another. A zero value is unknown,
// and takes no part. A tie goes to the greater.
func oddSites[V comparable](sites []site, value func(site) V, compare func(a, b V) int) (usual V, odd []site) {
	var unknown V
	counts := map[V]int{}
	for _, s := range sites {
		if v := value(s); v != unknown {
			counts[v]++
			if cmp.Or(cmp.Compare(counts[v], counts[usual]), compare(v, usual)) > 0 {
				usual = v
			}
		}
	}
	for _, s := range sites {
		if v := value(s); v != unknown && v != usual {
			odd = append(odd, s)
		}
	}
	return usual, odd
}

// twinPorts groups the ports that have the same part in hosts that are built alike.
func twinPorts(ports []site) [][]site {
	type part struct {
		board, adapter, layer string
		number                int
	}
	return groupSites(ports, func(s site) (part, bool) {
		return part{s.adapter.Board, s.adapter.Name, s.port.LinkLayer, s.port.Number}, true
	})
}

// guessNetworks groups the active ports that must agree: those that a walk found in one subnet, and
// those that share an IPv4 network. Nothing says what the rest are cabled to, so they go by rail:
// the same port of hosts with the same layout, and on InfiniBand with the same subnet prefix.
func guessNetworks(ports []site, subnets []Subnet) [][]site {
	walked := map[GUID]*Subnet{}
	for i, subnet := range subnets {
		for _, node := range subnet.Nodes {
			for _, port := range node.Ports {
				walked[port.GUID] = &subnets[i]
			}
		}
	}
	delete(walked, 0)
	members := map[netip.Prefix]int{}
	layouts := map[*Host]unique.Handle[string]{}
	for _, s := range ports {
		members[s.port.Network]++
		if _, known := layouts[s.host]; !known {
			layouts[s.host] = unique.Make(s.host.Inventory.layout())
		}
	}
	type network struct {
		subnet  *Subnet
		prefix  netip.Prefix
		layout  unique.Handle[string]
		adapter string
		port    int
	}
	return groupSites(ports, func(s site) (network, bool) {
		p := s.port
		switch {
		case p.State != portActive:
			return network{}, false
		case walked[p.guid()] != nil:
			return network{subnet: walked[p.guid()]}, true
		case p.LinkLayer == layerEthernet && p.Network.IsValid() && members[p.Network] > 1:
			return network{prefix: p.Network}, true
		}
		n := network{layout: layouts[s.host], adapter: s.adapter.Name, port: p.Number}
		if p.guid() != 0 {
			n.prefix, _ = p.GIDs[0].Address.Prefix(64) // zero at an error
		}
		return n, !s.adapter.virtual() // any number of them share a rail
	})
}

// layout is the same for hosts that are built alike, and have links at the same ports.
func (n *Inventory) layout() string {
	var layout strings.Builder
	for _, a := range n.Adapters {
		if a.virtual() {
			continue
		}
		fmt.Fprintf(&layout, "%q %q", a.Name, a.Board)
		for _, p := range a.Ports {
			fmt.Fprintf(&layout, " %d %q %t;", p.Number, p.LinkLayer, p.State == portDown)
		}
	}
	return layout.String()
}

// compareVersions orders versions by their numbers, so that 20.9 comes before 20.31.
func compareVersions(a, b string) int {
	notDigit := func(r rune) bool { return r < '0' || r > '9' }
	as, bs := strings.FieldsFunc(a, notDigit), strings.FieldsFunc(b, notDigit)
	for i := range min(len(as), len(bs)) {
		x, _ := strconv.ParseUint(as[i], 10, 64) // the greatest at an error
		y, _ := strconv.ParseUint(bs[i], 10, 64)
		if x != y {
			return cmp.Compare(x, y)
		}
	}
	return cmp.Compare(a, b)
}
