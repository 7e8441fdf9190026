package diag

import (
	"fmt"
	"slices"
)

// A probeScore counts one host's probes.
type probeScore struct{ passed, failed int }

func (s *probeScore) count(failed bool) {
	if failed {
		s.failed++
	} else {
		s.passed++
	}
}

func (s probeScore) tried() int { return s.passed + s.failed }

// isWorse reports whether a host stands out against a partner: it fails twice as often, or it alone never passes.
func (s probeScore) isWorse(partner probeScore) bool {
	return s.passed == 0 && partner.passed > 0 || s.failed*partner.tried() >= 2*partner.failed*s.tried()
}

// probeFindings returns what the probes show, worst first.
func probeFindings(m *Matrix) []Finding {
	badHosts, badPairs := blame(m, describeFailedProbe)
	slowHosts, slowPairs := blame(m, func(p Probe) string { return p.NoAdapter })
	return slices.DeleteFunc([]Finding{{
		ID: "probe-host", Severity: Critical, Places: badHosts,
		Summary: "Transfers fail with a host whose partners do well with others",
		Cure: "If only large messages fail, give its interface and its switch port the MTU of the rest. " +
			"If there is no connection, check its agent, and open the agent's probe port in its firewall. " +
			"Otherwise check its cable and its adapter.",
	}, {
		ID: "probe-pair", Severity: Critical, Places: badPairs,
		Summary: "Transfers fail between hosts of which neither stands out",
		Cure: "Check what lies between them: the MTU and the errors of the links between switches, routes, " +
			"partitions, and firewalls, which must admit the agents' probe port. With --transport, both must have that one.",
	}, {
		ID: "probe-fallback", Severity: Warning, Places: append(slowHosts, slowPairs...),
		Summary: "Hosts that have adapters talk over TCP",
		Cure: "If an adapter isn't usable, do as the evidence says. Otherwise have the agents listen on every address, or on their " +
			"adapters' own. If they do, compare darter info --peer on both hosts, and run darter fabric check.",
	}}, func(f Finding) bool { return len(f.Places) == 0 })
}

func describeFailedProbe(p Probe) string {
	switch p.FailedAt {
	case "":
		return ""
	case "connect":
		return "no connection: " + p.Reason
	case "large":
		return "small messages pass, and large ones don't: " + p.Reason
	}
	return p.FailedAt + " messages don't pass: " + p.Reason
}

// blame returns the hosts that stand out against at least two partners, and the bad pairs that have
// none of those hosts, under the one that dialled. A probe is bad if describe has something to say.
func blame(m *Matrix, describe func(Probe) string) (hosts, pairs []Place) {
	scores := make([]probeScore, len(m.Hosts))
	var bad []Probe
	for _, p := range m.Probes {
		isBad := describe(p) != ""
		scores[p.From].count(isBad)
		scores[p.To].count(isBad)
		if isBad {
			bad = append(bad, p)
		}
	}
	against := make([][]Probe, len(m.Hosts))
	for _, p := range bad {
		if scores[p.From].isWorse(scores[p.To]) {
			against[p.From] = append(against[p.From], p)
		} else if scores[p.To].isWorse(scores[p.From]) {
			against[p.To] = append(against[p.To], p)
		}
	}
	isBlamed := func(host int) bool { return len(against[host]) >= 2 }
	unexplained := make([][]Probe, len(m.Hosts))
	for _, p := range bad {
		if !isBlamed(p.From) && !isBlamed(p.To) {
			unexplained[p.From] = append(unexplained[p.From], p)
		}
	}

	for host, name := range m.Hosts {
		if isBlamed(host) {
			first := against[host][0]
			hosts = append(hosts, Place{Host: name, Evidence: fmt.Sprintf("with %d of %d partners, such as %s: %s",
				scores[host].failed, scores[host].tried(), m.Hosts[first.From+first.To-host], describe(first))})
		}
		if probes := unexplained[host]; len(probes) > 0 {
			partners := m.Hosts[probes[0].To]
			if len(probes) > 1 {
				partners += fmt.Sprintf(" and %d more", len(probes)-1)
			}
			pairs = append(pairs, Place{Host: name, Evidence: fmt.Sprintf("to %s: %s", partners, describe(probes[0]))})
		}
	}
	return hosts, pairs
}
