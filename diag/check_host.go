package diag

import (
	"fmt"
	"slices"
	"strings"
)

// enoughLockedMemory is well above the defaults, of 64 KiB to 64 MiB, and below any limit that
// was set with RDMA in mind.
const enoughLockedMemory = 1 << 30

func (c *hostCheck) agents() {
	for i := range c.hosts {
		at := site{host: &c.hosts[i]}
		switch failure := at.host.Failure; {
		case failure != nil:
			kind, summary := explainFailure(failure.ID)
			c.report(kind, summary, at, "%s", failure.Reason)
		case at.host.Inventory == nil:
			kind, summary := explainFailure(kindAgentDown.id)
			c.report(kind, summary, at, "the snapshot has nothing from it")
		}
		if at.host.StalledWalk != "" {
			c.report(kindAgentSlow, "Agents didn't finish walking InfiniBand", at, "%s", at.host.StalledWalk)
		}
		for _, u := range at.host.Unreached {
			c.report(kindAddressUnreachable, "Hosts advertise addresses that others can't reach", at,
				"%v, from %s: %s", u.Address, strings.Join(u.From, ", "), u.Reason)
		}
	}
}

func explainFailure(id string) (_ findingKind, summary string) {
	switch id {
	case kindAgentSlow.id:
		return kindAgentSlow, "Agents didn't answer in time"
	case kindAgentVersion.id:
		return kindAgentVersion, "Agents speak another version"
	case kindAgentRefused.id:
		return kindAgentRefused, "Agents and this command don't trust each other"
	}
	return kindAgentDown, "Agents can't be reached"
}

func (c *hostCheck) lockedMemory() {
	for i := range c.hosts {
		// Only adapters pin memory.
		if inventory := c.hosts[i].Inventory; inventory != nil && len(inventory.Adapters) > 0 && inventory.locksLittle() {
			c.report(kindLockedMemory, "The limit on locked memory is too low for an adapter's buffers",
				site{host: &c.hosts[i]}, "the limit is %s", formatLimit(*inventory.LockedMemory))
		}
	}
}

func (n *Inventory) locksLittle() bool {
	return n.LockedMemory != nil && *n.LockedMemory >= 0 && *n.LockedMemory < enoughLockedMemory
}

func formatLimit(bytes int64) string {
	if bytes < 0 {
		return "unlimited"
	}
	units := []string{"bytes", "KiB", "MiB", "GiB"}
	for ; len(units) > 1 && bytes > 0 && bytes%1024 == 0; units = units[1:] {
		bytes /= 1024
	}
	return fmt.Sprint(bytes, " ", units[0])
}

// unusableAdapters leaves an adapter without a working port to the rule that names that cause.
func (c *hostCheck) unusableAdapters() {
	for _, s := range c.adapters {
		transports := s.host.Inventory.Transports
		i := slices.IndexFunc(transports, func(t Transport) bool { return t.Adapter == s.adapter.Name && !t.Usable })
		if i >= 0 && slices.ContainsFunc(s.adapter.Ports, func(p Port) bool { return p.works() }) {
			c.report(kindAdapterUnusable, "Darter can't use adapters whose ports are active", s, "%s", transports[i].Reason)
		}
	}
}
