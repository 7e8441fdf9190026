package diag

import (
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/internal/diag/sysfs"
)

// fewestVectors is how many it takes to speak of spreading them.
const fewestVectors = 3

func (c *hostCheck) firmware() {
	for _, boards := range groupSites(c.adapters, func(s site) (string, bool) { return s.adapter.model(), s.adapter.model() != "" }) {
		usual, odd := oddSites(boards, func(s site) string { return s.adapter.Firmware }, compareVersions)
		for _, s := range odd {
			c.report(kindFirmware, fmt.Sprintf("Firmware differs among boards of type %s, where %s is usual", s.adapter.model(), usual),
				s, "firmware %s", s.adapter.Firmware)
		}
	}
}

// model names what decides the firmware that fits. Not every driver names the board.
func (a *Adapter) model() string {
	if a.Board == "" && a.PCIe != nil {
		return a.PCIe.ID
	}
	return a.Board
}

func (c *hostCheck) drivers() {
	for _, driven := range groupSites(c.adapters, func(s site) (string, bool) { return s.adapter.Driver, s.adapter.Driver != "" }) {
		usual, odd := oddSites(driven, func(s site) string { return s.adapter.DriverVersion }, compareVersions)
		for _, s := range slices.CompactFunc(odd, func(a, b site) bool { return a.host == b.host }) {
			c.report(kindDriver, fmt.Sprintf("Versions of the driver %s differ, where %s is usual", s.adapter.Driver, usual),
				site{host: s.host}, "version %s", s.adapter.DriverVersion)
		}
	}
}

func (c *hostCheck) slots() {
	for _, s := range c.adapters {
		p := s.adapter.PCIe
		if p == nil || s.adapter.idle() { // an idle adapter may slow its link to save power
			continue
		}
		if p.Width > 0 && p.Width < p.MaxWidth {
			c.report(kindPCIeNarrow, "PCIe links have fewer lanes than their adapters", s, "x%d of x%d", p.Width, p.MaxWidth)
		}
		if p.Speed > 0 && p.Speed < p.MaxSpeed {
			c.report(kindPCIeSlow, "PCIe links are slower than their adapters", s, "%g of %g GT/s", p.Speed, p.MaxSpeed)
		}
	}
}

// interrupts lets one vector lie anywhere: an adapter has one for rare events, which tuning scripts pass over.
func (c *hostCheck) interrupts() {
	for _, s := range c.adapters {
		vectors, p := s.adapter.Interrupts, s.adapter.PCIe
		if len(vectors) == 0 || p == nil || s.adapter.idle() {
			continue
		}
		local := sysfs.ParseCPUs(p.LocalCPUs)
		cores := max(local.Count(), sysfs.ParseCPUs(s.host.Inventory.CPUs).Count())
		core, crowd := busiestCore(vectors)
		elsewhere, near := len(vectors)-crowd, 0
		for _, v := range vectors {
			if sysfs.ParseCPUs(v.CPUs).Overlaps(local) {
				near++
			}
		}
		// Drivers spread vectors over all nodes on purpose, so some far ones are no fault.
		far := near == 0 || near == 1 && len(vectors)-near >= fewestVectors && local.Count() > 1
		switch {
		case crowd >= fewestVectors && elsewhere <= 1 && cores > 1+elsewhere:
			c.report(kindInterruptsOneCore, "One core takes an adapter's interrupts", s,
				"%d of %d vectors are on core %s", crowd, len(vectors), core)
		case p.NUMANode >= 0 && local != nil && far:
			c.report(kindInterruptsFar, "An adapter's interrupts go to other NUMA nodes", s,
				"%d of %d vectors are off node %d, with cores %s", len(vectors)-near, len(vectors), p.NUMANode, p.LocalCPUs)
		}
	}
}

// busiestCore returns the core to which the most vectors are confined, and their number.
func busiestCore(vectors []Interrupt) (core string, crowd int) {
	counts := map[string]int{}
	for _, v := range vectors {
		if counts[v.CPUs]++; counts[v.CPUs] > crowd && sysfs.ParseCPUs(v.CPUs).Count() == 1 {
			core, crowd = v.CPUs, counts[v.CPUs]
		}
	}
	return core, crowd
}
