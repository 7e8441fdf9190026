package diag

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// mtus tells RoCE, whose packets follow the interface's MTU, from InfiniBand, where only IP's do.
func (c *hostCheck) mtus() {
	for _, ports := range c.networks {
		usual, odd := oddSites(ports, func(s site) int {
			if s.port.InterfaceDown || s.port.lacksAddress() { // it carries nothing
				return 0
			}
			return s.port.MTU
		}, cmp.Compare)
		for _, s := range odd {
			kind, what := kindMTU, "MTUs"
			if s.port.LinkLayer == layerInfiniBand {
				kind, what = kindIPoIBMTU, "IPoIB's MTUs"
			}
			c.report(kind, fmt.Sprintf("%s differ within a network, where %d is usual", what, usual), s, "%s has %d", s.port.Interface, s.port.MTU)
		}
	}
}

func (c *hostCheck) roceVersions() {
	for _, ports := range c.networks {
		usual, odd := oddSites(ports, func(s site) int { return s.port.newestRoCE() }, cmp.Compare)
		for _, s := range odd {
			c.report(kindRoCEVersion, fmt.Sprintf("Versions of RoCE differ within a network, where v%d is usual", usual), s, "it has %s", s.port.roceVersions())
		}
	}
}

// roceVersions is such as "v1, v2", or empty off RoCE.
func (p *Port) roceVersions() string {
	var versions []string
	for version := 1; version <= 2; version++ {
		if slices.ContainsFunc(p.GIDs, func(g GIDEntry) bool { return g.RoCEVersion == version }) {
			versions = append(versions, fmt.Sprint("v", version))
		}
	}
	return strings.Join(versions, ", ")
}

// newestRoCE is the version that connections take by default, or zero. That some boards also offer v1 does no harm.
func (p *Port) newestRoCE() (version int) {
	for _, gid := range p.GIDs {
		version = max(version, gid.RoCEVersion)
	}
	return version
}

// partitions reports the ports that lack a partition that more than half have. One that has more,
// as a server does, is fine, and so is limited membership.
func (c *hostCheck) partitions() {
	for _, ports := range c.networks {
		ports = slices.DeleteFunc(slices.Clone(ports), func(s site) bool {
			return s.port.LinkLayer != layerInfiniBand || len(s.port.PartitionKeys) == 0
		})
		members := map[uint16]int{}
		for _, s := range ports {
			for _, partition := range s.port.partitions() {
				members[partition]++
			}
		}
		maps.DeleteFunc(members, func(_ uint16, n int) bool { return 2*n <= len(ports) })
		common := slices.Sorted(maps.Keys(members))
		for _, s := range ports {
			own := s.port.partitions()
			lacking := slices.DeleteFunc(slices.Clone(common), func(partition uint16) bool {
				_, has := slices.BinarySearch(own, partition)
				return has
			})
			if len(lacking) > 0 {
				c.report(kindPartition, "Ports aren't in partitions that their neighbours are in", s,
					"it lacks %s, and has the keys %s", listKeys(lacking), listKeys(s.port.PartitionKeys))
			}
		}
	}
}

// partitions returns its keys without the bit of membership, sorted.
func (p *Port) partitions() []uint16 {
	partitions := make([]uint16, len(p.PartitionKeys))
	for i, key := range p.PartitionKeys {
		partitions[i] = key &^ fullMember
	}
	slices.Sort(partitions)
	return slices.Compact(partitions)
}

func listKeys(keys []uint16) string {
	items := make([]string, len(keys))
	for i, key := range keys {
		items[i] = fmt.Sprintf("0x%04x", key)
	}
	return strings.Join(items, ", ")
}

func (c *hostCheck) managers() {
	for _, ports := range c.networks {
		usual, odd := oddSites(ports, func(s site) uint16 { return s.port.ManagerLID }, cmp.Compare)
		for _, s := range odd {
			c.report(kindManagers, fmt.Sprintf("Ports of one subnet answer to different managers, where LID %d is usual", usual),
				s, "its manager has LID %d", s.port.ManagerLID)
		}
	}
}

// duplicateGUIDs leaves out software devices, which make theirs up.
func (c *hostCheck) duplicateGUIDs() {
	const summary = "Adapters of different hosts have the same GUID"
	reported := map[*Adapter]bool{}
	for _, same := range groupSites(c.adapters, func(s site) (GUID, bool) { return s.adapter.GUID, s.adapter.GUID != 0 && !s.adapter.Software }) {
		for _, s := range onSeveralMachines(same) {
			reported[s.adapter] = true
			c.report(kindDuplicateGUID, summary, s, "node GUID %v", s.adapter.GUID)
		}
	}
	for _, same := range groupSites(c.ports, func(s site) (GUID, bool) { return s.port.guid(), s.port.guid() != 0 }) {
		for _, s := range onSeveralMachines(same) {
			if !reported[s.adapter] {
				c.report(kindDuplicateGUID, summary, s, "port GUID %v", s.port.guid())
			}
		}
	}
}

func (p *Port) guid() GUID {
	if p.LinkLayer != layerInfiniBand || len(p.GIDs) == 0 {
		return 0
	}
	return interfaceID(p.GIDs[0].Address)
}

func (c *hostCheck) duplicateLIDs() {
	for _, ports := range c.networks {
		for _, same := range groupSites(ports, func(s site) ([2]uint16, bool) { return [2]uint16{s.port.LID, s.port.ManagerLID}, s.port.LID != 0 }) {
			for _, s := range onSeveralMachines(same) {
				c.report(kindDuplicateLID, "Ports of one subnet have the same LID", s, "LID %d", s.port.LID)
			}
		}
	}
}

// onSeveralMachines returns the sites, unless they are all views of one machine.
func onSeveralMachines(sites []site) []site {
	first := sites[0].host
	for _, s := range sites {
		if s.host != first && (first.Inventory.BootID == "" || s.host.Inventory.BootID != first.Inventory.BootID) {
			return sites
		}
	}
	return nil
}
