package diag

import (
	"cmp"
	"fmt"
	"slices"
)

// Check returns what is wrong in a snapshot: the critical findings first, and then by ID. Each has
// one cause, and all the places that have it. A healthy cluster gives an empty slice.
//
// It judges a value by the device's own limits where there are any, and else by what most hosts
// have. What is unknown is never a finding. It only reads the snapshot, in linear time.
func Check(snapshot *Snapshot) []Finding {
	if snapshot == nil {
		return []Finding{}
	}
	c := newHostCheck(snapshot)
	for _, rule := range []func(){
		c.agents, c.lockedMemory, c.unusableAdapters,
		c.firmware, c.drivers, c.slots, c.interrupts,
		c.portStates, c.portRates, c.counters,
		c.mtus, c.roceVersions, c.partitions, c.managers, c.duplicateGUIDs, c.duplicateLIDs,
	} {
		rule()
	}
	c.findings = append(c.findings, checkSubnets(snapshot)...)
	slices.SortStableFunc(c.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Severity.rank(), b.Severity.rank()), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Summary, b.Summary))
	})
	return c.findings
}

func (s Severity) rank() int {
	if s == Critical {
		return 0
	}
	return 1
}

// A hostCheck is one run of the rules on hosts.
type hostCheck struct {
	hosts    []Host
	adapters []site
	ports    []site
	networks [][]site // the active ports, by the network that they seem to share

	findings []Finding
	causes   map[[2]string]int // by ID and summary, the place in findings
}

// A site is a host, one of its adapters, or a port of that.
type site struct {
	host    *Host
	adapter *Adapter
	port    *Port
}

func newHostCheck(snapshot *Snapshot) *hostCheck {
	c := &hostCheck{hosts: snapshot.Hosts, findings: []Finding{}, causes: map[[2]string]int{}}
	for h := range snapshot.Hosts {
		host := &snapshot.Hosts[h]
		if host.Inventory == nil {
			continue
		}
		for a := range host.Inventory.Adapters {
			adapter := &host.Inventory.Adapters[a]
			c.adapters = append(c.adapters, site{host: host, adapter: adapter})
			for p := range adapter.Ports {
				c.ports = append(c.ports, site{host, adapter, &adapter.Ports[p]})
			}
		}
	}
	c.networks = guessNetworks(c.ports, snapshot.Subnets)
	return c
}

// report adds a place to the finding that has this kind and summary.
func (c *hostCheck) report(kind findingKind, summary string, at site, evidence string, args ...any) {
	cause := [2]string{kind.id, summary}
	i, ok := c.causes[cause]
	if !ok {
		i, c.causes[cause] = len(c.findings), len(c.findings)
		c.findings = append(c.findings, Finding{ID: kind.id, Severity: kind.severity, Summary: summary, Cure: kind.cure})
	}
	place := Place{Host: at.host.Name, Evidence: fmt.Sprintf(evidence, args...)}
	if at.adapter != nil {
		place.Adapter = at.adapter.Name
	}
	if at.port != nil {
		place.Port = at.port.Number
	}
	c.findings[i].Places = append(c.findings[i].Places, place)
}

func (a *Adapter) virtual() bool { return a.PCIe != nil && a.PCIe.Virtual }

// idle reports whether it has ports, and all are down.
func (a *Adapter) idle() bool {
	return len(a.Ports) > 0 && !slices.ContainsFunc(a.Ports, func(p Port) bool { return p.State != portDown })
}
