// Package topology lays out what is connected to what, for darter fabric topology. Its types are plain
// data, which share memory with the snapshot that they were made from.
package topology

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/diag"
)

// A Report is a cluster's topology.
type Report struct {
	SchemaVersion int `json:"schema_version"`
	// Subnets is what was walked, cable by cable.
	Subnets []diag.Subnet `json:"subnets"`
	// Findings has the faults of those.
	Findings []diag.Finding `json:"findings"`
	// Networks has the hosts' other ports, whose switches can't be seen.
	Networks []Network `json:"networks"`
	// Notes says what is missing, and why.
	Notes []string `json:"notes"`
}

// A Network is ports that seem to belong together.
type Network struct {
	// Name says what they have in common, as does "Ethernet 10.1.0.0/16".
	Name    string   `json:"name"`
	Members []Member `json:"members"`
}

// A Member is a host's port, or a host that has none.
type Member struct {
	Host      string       `json:"host"`
	Adapter   string       `json:"adapter,omitzero"`
	Port      int          `json:"port,omitzero"`
	State     string       `json:"state,omitzero"`
	Rate      float64      `json:"rate_gbps,omitzero"`
	Interface string       `json:"interface,omitzero"`
	MTU       int          `json:"mtu,omitzero"`
	Addresses []netip.Addr `json:"addresses,omitzero"`
}

// Local returns what this host sees by itself. A fabric that it has but can't walk at all is an error.
func Local(ctx context.Context) (Report, error) {
	subnets, walkErr := diag.Discover(ctx, diag.DiscoverOptions{})
	if walkErr != nil && len(subnets) == 0 && !errors.Is(walkErr, errors.ErrUnsupported) {
		return Report{}, walkErr
	}
	snapshot := &diag.Snapshot{Subnets: subnets}
	inventory, err := diag.Inspect(ctx, diag.InspectOptions{})
	if err != nil {
		return Report{}, err
	}
	snapshot.Hosts = []diag.Host{{Name: inventory.Hostname, Inventory: inventory}}
	if walkErr != nil {
		snapshot.Unwalked = walkErr.Error()
	}
	return Of(snapshot), nil
}

// Of returns the topology in a snapshot.
func Of(snapshot *diag.Snapshot) Report {
	report := Report{
		SchemaVersion: diag.SchemaVersion, Subnets: append([]diag.Subnet{}, snapshot.Subnets...),
		Findings: diag.Check(&diag.Snapshot{Subnets: snapshot.Subnets}), Networks: []Network{}, Notes: []string{},
	}
	if snapshot.Unwalked != "" {
		report.Notes = append(report.Notes, snapshot.Unwalked)
	}
	for _, alias := range snapshot.Aliases {
		report.Notes = append(report.Notes, alias.String())
	}
	walked := map[diag.LinkEnd]bool{}
	for _, subnet := range snapshot.Subnets {
		for _, link := range subnet.Links {
			walked[link.Ends[0]], walked[link.Ends[1]] = true, true
		}
	}
	members := map[string][]Member{}
	for _, host := range snapshot.Hosts {
		if host.Inventory == nil {
			report.Notes = append(report.Notes, host.Name+" is missing: "+cmp.Or(host.Failure, new(diag.Failure)).Reason)
			continue
		}
		if len(host.Inventory.Adapters) == 0 {
			members[noAdapter] = append(members[noAdapter], Member{Host: host.Name, Addresses: host.Inventory.Addresses})
		}
		for _, adapter := range host.Inventory.Adapters {
			for _, port := range adapter.Ports {
				if !walked[diag.LinkEnd{GUID: adapter.GUID, Port: port.Number}] {
					name := networkOf(&port)
					members[name] = append(members[name], memberOf(host.Name, adapter.Name, &port))
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		report.Networks = append(report.Networks, Network{name, members[name]})
	}
	return report
}

const noAdapter = "No adapter"

func networkOf(port *diag.Port) string {
	switch {
	case port.State == "down":
		return "No link"
	case port.LinkLayer == "infiniband":
		return "InfiniBand, not walked"
	case port.Network.IsValid():
		return "Ethernet " + port.Network.Masked().String()
	}
	return "Ethernet, no IPv4 network"
}

func memberOf(host, adapter string, port *diag.Port) Member {
	member := Member{Host: host, Adapter: adapter, Port: port.Number, State: port.State, Rate: port.Rate, Interface: port.Interface, MTU: port.MTU}
	for _, gid := range port.GIDs {
		if address := gid.Address.Unmap(); address.IsGlobalUnicast() && !slices.Contains(member.Addresses, address) {
			member.Addresses = append(member.Addresses, address)
		}
	}
	return member
}
