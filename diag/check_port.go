package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/darter-rdma/darter/internal/diag/counter"
)

// singleLaneRate is the rate, in Gb/s, from which a port of InfiniBand may have one lane by design.
const singleLaneRate = 100

// portStates tells a spare port from a broken one. A port is wanted if it has been in use, or at
// least half of its twins work. On a host where none works and none is wanted, all are.
func (c *hostCheck) portStates() {
	wanted, settled := map[*Port]bool{}, map[*Host]bool{}
	for _, twins := range twinPorts(c.ports) {
		working := 0
		for _, s := range twins {
			if s.port.works() {
				working++
			}
		}
		for _, s := range twins {
			wanted[s.port] = 2*working >= len(twins) || s.port.wasUsed()
			settled[s.host] = settled[s.host] || wanted[s.port] || s.port.works() || s.port.waits()
		}
	}
	for _, s := range c.ports {
		p, needed := s.port, wanted[s.port] || !settled[s.host]
		switch {
		case p.waits() && p.LinkLayer == layerInfiniBand && p.ManagerLID == 0:
			c.report(kindNoManager, "No subnet manager has reached ports whose links are up", s, "state %s, with no manager's LID", p.State)
		case p.waits():
			c.report(kindPortUnconfigured, "Ports have a link, but weren't made active", s, "state %s", p.State)
		case needed && p.State == portDown:
			c.report(kindPortDown, "Ports are down", s, "the link's state is %s", cmp.Or(p.PhysicalState, "unknown"))
		case needed && p.State == portActive && p.lacksAddress():
			c.report(kindPortUnconfigured, "RoCE ports have no IP address", s, "%s has only link-local GIDs", cmp.Or(p.Interface, "it"))
		}
	}
}

func (p *Port) works() bool { return p.State == portActive && !p.lacksAddress() }

// waits reports whether it has a link, and isn't active yet.
func (p *Port) waits() bool { return p.State == "init" || p.State == "armed" }

// wasUsed looks for what a port keeps when it loses its link.
func (p *Port) wasUsed() bool {
	received, _ := p.readings().Total(counter.BytesReceived)
	return p.State == portDown && (received > 0 || p.LID != 0 || p.hasAddress())
}

func (p *Port) hasAddress() bool { return slices.ContainsFunc(p.GIDs, GIDEntry.isRoCEAddress) }

// isRoCEAddress reports whether it is more than the GID that every interface gets.
func (g GIDEntry) isRoCEAddress() bool { return g.RoCEVersion != 0 && !g.Address.IsLinkLocalUnicast() }

func (p *Port) lacksAddress() bool {
	return p.newestRoCE() != 0 && !slices.ContainsFunc(p.GIDs, func(g GIDEntry) bool { return !g.Address.IsLinkLocalUnicast() })
}

// portRates compares twins, since sysfs doesn't say what a port could do. A software device makes
// its rate up, a virtual function repeats another's, and on Ethernet the width is invented.
func (c *hostCheck) portRates() {
	linked := slices.DeleteFunc(slices.Clone(c.ports), func(s site) bool {
		return s.port.State == portDown || s.port.Rate == 0 || s.adapter.Software || s.adapter.virtual()
	})
	for _, twins := range twinPorts(linked) {
		width, _ := oddSites(twins, func(s site) int { return s.port.Width }, cmp.Compare)
		rate, _ := oddSites(twins, func(s site) float64 { return s.port.Rate }, cmp.Compare)
		for _, s := range twins {
			p := s.port
			hasLanes := p.LinkLayer == layerInfiniBand && p.Width > 0
			switch {
			case hasLanes && p.Width < width && p.Rate < rate:
				c.report(kindPortNarrow, fmt.Sprintf("Ports have fewer lanes than the usual %dX", width), s, "%s", p.describeRate())
			case hasLanes && p.Width == 1 && p.Rate < singleLaneRate:
				c.report(kindPortNarrow, "InfiniBand ports run on a single lane", s, "%s", p.describeRate())
			case p.Rate < rate:
				c.report(kindPortSlow, fmt.Sprintf("Ports are slower than the usual %g Gb/s", rate), s, "%s", p.describeRate())
			}
		}
	}
}

func (p *Port) describeRate() string {
	switch {
	case p.Rate == 0:
		return ""
	case p.LinkLayer != layerInfiniBand || p.Width == 0:
		return fmt.Sprintf("%g Gb/s", p.Rate)
	}
	return fmt.Sprintf("%g Gb/s (%dX %s)", p.Rate, p.Width, p.Speed)
}

// counters ignores errors that stand still: every reboot of a neighbour leaves some.
func (c *hostCheck) counters() {
	var inventory *Inventory
	var earlier map[portName]counter.Port
	for _, s := range c.ports {
		if s.host.Inventory != inventory {
			inventory, earlier = s.host.Inventory, s.host.Inventory.Earlier.byPort()
		}
		now := s.port.readings()
		if stuck := listCounts("%s is %d", now.Saturated()); stuck != "" {
			c.report(kindSaturated, "Counters are stuck at their maximum", s, "%s", stuck)
		}
		if rises := listCounts("%s +%d", now.ErrorsSince(earlier[portName{s.adapter.Name, s.port.Number}])); rises != "" {
			c.report(kindErrorsRising, "Error counters are rising", s, "%s in %v", rises, inventory.Time.Sub(inventory.Earlier.Time).Round(time.Millisecond))
		}
	}
}

// listCounts leaves out those that are zero.
func listCounts(format string, counts []counter.Count) string {
	var items []string
	for _, count := range counts {
		if count.Value > 0 {
			items = append(items, fmt.Sprintf(format, count.Name, count.Value))
		}
	}
	return strings.Join(items, ", ")
}
