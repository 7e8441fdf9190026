package diag

import (
	"fmt"
	"maps"
	"slices"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

// subnetRules has the rules on subnets, each with its finding but for the places.
var subnetRules = []struct {
	Finding
	places func(*subnetIndex) []Place
}{
	{Finding{
		ID: "subnet-no-master", Severity: Critical, Summary: "No subnet manager is master, so no new link comes up",
		Cure: "Start opensm on a host of the subnet, or the manager in a switch. If one is running, read its log.",
	}, (*subnetIndex).withoutMaster},
	{Finding{
		ID: "subnet-two-masters", Severity: Critical, Summary: "Several subnet managers are master at once",
		Cure: "Stop all but one, or give them the same sm_key and different priorities, so that the others stand by.",
	}, (*subnetIndex).rivalMasters},
	{Finding{
		ID: "subnet-duplicate-guid", Severity: Critical, Summary: "Nodes or ports of the fabric share a GUID",
		Cure: "Give each the GUID on its label again, with the vendor's firmware tool. If cables were being moved, check again first.",
	}, (*subnetIndex).duplicateGUIDs},
	{Finding{
		ID: "subnet-duplicate-lid", Severity: Critical, Summary: "Ports of the fabric share a LID",
		Cure: "Have the master assign all LIDs anew, as opensm --reassign_lids does.",
	}, (*subnetIndex).duplicateLIDs},
	{Finding{
		ID: "link-inactive", Severity: Critical, Summary: "Links are up, but the subnet manager hasn't activated them",
		Cure: "Look for these ports in the master's log, and have it sweep the subnet again.",
	}, (*subnetIndex).inactiveLinks},
	{Finding{
		ID: "link-narrow", Severity: Warning, Summary: "Links use fewer lanes than both ends could",
		Cure: "Reseat the cable at both ends, and replace it if that doesn't help. Check the widths that ibportstate shows as enabled.",
	}, (*subnetIndex).narrowLinks},
	{Finding{
		ID: "link-slow", Severity: Warning, Summary: "Links are slower than others between such ports",
		Cure: "Use a cable that is rated for the higher speed. Check the speeds that ibportstate shows as enabled.",
	}, (*subnetIndex).slowLinks},
	{Finding{
		ID: "link-errors-rising", Severity: Warning, Summary: "Error counters in the fabric are rising",
		Cure: "For symbol, receive and link errors, reseat or replace the cable. For discards, look for congestion beyond the port. " +
			"For constraint errors, check the partitions.",
	}, (*subnetIndex).risingErrors},
	{Finding{
		ID: "link-errors", Severity: Warning, Summary: "Links have had errors since their counters were cleared",
		Cure: "Clear the counters with perfquery -R LID PORT. If the errors come back, reseat or replace the cable.",
	}, (*subnetIndex).pastErrors},
	{Finding{
		ID: "link-counter-saturated", Severity: Warning, Summary: "Error counters in the fabric are stuck at their maximum, and hide new errors",
		Cure: "Clear them with perfquery -R LID PORT, and check again.",
	}, (*subnetIndex).saturatedCounters},
	{Finding{
		ID: "subnet-incomplete", Severity: Warning, Summary: "Parts of the fabric didn't answer, and may have faults that weren't found",
		Cure: "Check these nodes and their cables. Nodes that are protected by a management key don't answer a walk.",
	}, (*subnetIndex).gaps},
}

// checkSubnets returns at most one finding for each rule, with its places in all subnets.
func checkSubnets(snapshot *Snapshot) (findings []Finding) {
	var indexes []*subnetIndex
	for i := range snapshot.Subnets {
		indexes = append(indexes, indexSubnet(&snapshot.Subnets[i]))
	}
	for _, rule := range subnetRules {
		finding := rule.Finding
		for _, index := range indexes {
			finding.Places = append(finding.Places, rule.places(index)...)
		}
		if len(finding.Places) > 0 {
			findings = append(findings, finding)
		}
	}
	return findings
}

// A subnetIndex finds the parts of a subnet. That may come from a file, so what a look-up misses is zero.
type subnetIndex struct {
	*Subnet
	names map[GUID]string
	ends  []LinkEnd // of all ports, in order
	ports map[LinkEnd]SubnetPort
	peers map[LinkEnd]LinkEnd
}

func indexSubnet(subnet *Subnet) *subnetIndex {
	x := &subnetIndex{Subnet: subnet, names: map[GUID]string{}, ports: map[LinkEnd]SubnetPort{}, peers: map[LinkEnd]LinkEnd{}}
	for _, node := range subnet.Nodes {
		x.names[node.GUID] = node.Description
		for _, port := range node.Ports {
			end := LinkEnd{node.GUID, port.Number}
			x.ends, x.ports[end] = append(x.ends, end), port
		}
	}
	for _, link := range subnet.Links {
		x.peers[link.Ends[0]], x.peers[link.Ends[1]] = link.Ends[1], link.Ends[0]
	}
	return x
}

// place describes a port, and says where its cable goes.
func (x *subnetIndex) place(end LinkEnd, evidence string) Place {
	if peer, linked := x.peers[end]; linked {
		name := x.names[peer.GUID]
		if name == "" {
			name = peer.GUID.String()
		}
		evidence += fmt.Sprintf("; cabled to %s port %d", name, peer.Port)
	}
	return Place{Host: x.names[end.GUID], GUID: end.GUID, Port: end.Port, Evidence: evidence}
}

func (x *subnetIndex) masters() []Manager {
	return slices.DeleteFunc(slices.Clone(x.Managers), func(m Manager) bool { return m.State != mad.Master.String() })
}

// mayHideMaster reports whether one could be in a part of the subnet that didn't answer.
func (x *subnetIndex) mayHideMaster() bool {
	return slices.ContainsFunc(x.Managers, func(m Manager) bool { return m.State == "" }) ||
		slices.ContainsFunc(x.Gaps, func(gap Gap) bool {
			_, linked := x.peers[gap.At]
			return x.ports[gap.At].State == "" || gap.At.Port != 0 && !linked
		})
}

func (x *subnetIndex) withoutMaster() (places []Place) {
	// If the walk's own port isn't active, a hidden master is of no use to what it has seen.
	if len(x.masters()) > 0 || x.mayHideMaster() && x.ports[x.Origin].State != mad.Init.String() {
		return nil
	}
	places = append(places, x.place(x.Origin, fmt.Sprintf("no master among the %d nodes seen from here", len(x.Nodes))))
	for _, manager := range x.Managers {
		if manager.State != "" {
			places = append(places, x.place(manager.At, "its manager is "+manager.State))
		}
	}
	return places
}

func (x *subnetIndex) rivalMasters() (places []Place) {
	if masters := x.masters(); len(masters) > 1 {
		for _, master := range masters {
			places = append(places, x.place(master.At, fmt.Sprintf("master, with priority %d", master.Priority)))
		}
	}
	return places
}

func (x *subnetIndex) duplicateGUIDs() (places []Place) {
	for _, d := range x.Duplicates {
		places = append(places, x.place(d.Beyond, fmt.Sprintf("leads to %q, which has the node GUID %v, as has %q", d.Description, d.GUID, x.names[d.GUID])))
	}
	owners := map[GUID]int{}
	for _, end := range x.ends {
		owners[x.ports[end].GUID]++
	}
	for _, end := range x.ends {
		if guid := x.ports[end].GUID; guid != 0 && owners[guid] > 1 {
			places = append(places, x.place(end, fmt.Sprintf("one of %d with the port GUID %v", owners[guid], guid)))
		}
	}
	return places
}

func (x *subnetIndex) duplicateLIDs() (places []Place) {
	owners := map[int][]LinkEnd{}
	for _, end := range x.ends {
		// A port that isn't active may still have the LID of an earlier life.
		if port := x.ports[end]; port.LID != 0 && port.LID <= mad.MaxUnicastLID && (end.Port == 0 || port.State == mad.Active.String()) {
			for offset := range 1 << (port.LMC & 7) {
				owners[int(port.LID)+offset] = append(owners[int(port.LID)+offset], end)
			}
		}
	}
	named := map[LinkEnd]bool{}
	for _, lid := range slices.Sorted(maps.Keys(owners)) {
		for _, end := range owners[lid] {
			if len(owners[lid]) > 1 && !named[end] {
				named[end] = true
				places = append(places, x.place(end, fmt.Sprintf("one of %d with the LID %d", len(owners[lid]), lid)))
			}
		}
	}
	return places
}

func (x *subnetIndex) gaps() (places []Place) {
	for _, gap := range x.Gaps {
		places = append(places, x.place(gap.At, gap.Reason))
	}
	return places
}
