package dashboard

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/display"
)

// An overview is a check's result, as the page shows it. Everywhere, a host is its place in Hosts.
type overview struct {
	Hosts       []host    `json:"hosts"`
	Answering   int       `json:"answering"`
	Ports       int       `json:"ports"`
	ActivePorts int       `json:"activePorts"`
	Findings    []finding `json:"findings,omitzero"`
	Columns     []string  `json:"columns,omitzero"`
	Groups      []*group  `json:"groups"`
	Diagrams    []diagram `json:"diagrams,omitzero"`
	// Unwalked says why an InfiniBand subnet has no diagram.
	Unwalked line `json:"unwalked,omitzero"`
	// Aliases tells of the names that Hosts leaves out.
	Aliases []line `json:"aliases,omitzero"`

	snapshot *diag.Snapshot
}

// noHost stands for a node of the fabric that isn't in the list of hosts.
const noHost = -1

type host struct {
	Name line `json:"name"`
	// Severity is that of its worst finding.
	Severity diag.Severity `json:"severity"`
}

type finding struct {
	ID       string        `json:"id"`
	Severity diag.Severity `json:"severity"`
	Summary  line          `json:"summary"`
	Cure     line          `json:"cure"`
	// Where sums up the places.
	Where  line    `json:"where"`
	Places []place `json:"places"`
}

type place struct {
	Host     int  `json:"host"`
	Label    line `json:"label"`
	Evidence line `json:"evidence"`
}

func newOverview(snapshot *diag.Snapshot, findings []diag.Finding) *overview {
	o := &overview{snapshot: snapshot}
	hosts := newDirectory(snapshot.Hosts)
	for _, h := range snapshot.Hosts {
		o.Hosts = append(o.Hosts, host{Name: line(h.Name)})
		if h.Inventory != nil {
			o.count(h.Inventory)
		}
	}
	for _, f := range findings {
		shown := hosts.locate(f)
		o.Findings = append(o.Findings, shown)
		for _, p := range shown.Places {
			if p.Host != noHost {
				o.Hosts[p.Host].Severity = worse(o.Hosts[p.Host].Severity, f.Severity)
			}
		}
	}
	o.Columns, o.Groups = groupHosts(snapshot.Hosts, o.Hosts)
	for _, subnet := range snapshot.Subnets {
		o.Diagrams = append(o.Diagrams, drawSubnet(subnet, findings, hosts, o.Hosts))
	}
	if networks := drawNetworks(snapshot.Hosts, o.Hosts); networks.Hubs != nil {
		o.Diagrams = append(o.Diagrams, networks)
	}
	o.Unwalked = line(snapshot.Unwalked)
	for _, alias := range snapshot.Aliases {
		o.Aliases = append(o.Aliases, line(alias.String()))
	}
	return o
}

func (o *overview) count(inventory *diag.Inventory) {
	o.Answering++
	for _, adapter := range inventory.Adapters {
		o.Ports += len(adapter.Ports)
		for _, port := range adapter.Ports {
			if port.State == "active" {
				o.ActivePorts++
			}
		}
	}
}

var gravity = map[diag.Severity]int{diag.Warning: 1, diag.Critical: 2}

func worse(a, b diag.Severity) diag.Severity {
	if gravity[b] > gravity[a] {
		return b
	}
	return a
}

// A directory finds the host that a finding's place or a fabric's node belongs to.
type directory struct {
	byName    map[string]int
	byAdapter map[diag.GUID]int
	silent    map[string]int // those that told of no adapter, by their names without domain or port
}

func newDirectory(hosts []diag.Host) directory {
	d := directory{make(map[string]int), make(map[diag.GUID]int), make(map[string]int)}
	for i, h := range hosts {
		d.byName[h.Name] = i
		if h.Inventory == nil {
			d.silent[firstWord(h.Name)] = i
			continue
		}
		for _, adapter := range h.Inventory.Adapters {
			d.byAdapter[adapter.GUID] = i
		}
	}
	return d
}

// find takes a host's name and no GUID, or a fabric node's description and GUID. Since such a
// node can call itself anything, its description is the last resort.
func (d directory) find(name string, guid diag.GUID) int {
	i, ok := d.byName[name]
	if guid != 0 {
		if i, ok = d.byAdapter[guid]; !ok {
			i, ok = d.silent[firstWord(name)]
		}
	}
	if !ok {
		return noHost
	}
	return i
}

func firstWord(name string) string {
	if end := strings.IndexAny(name, " .:"); end > 0 {
		return name[:end]
	}
	return name
}

func (d directory) locate(f diag.Finding) finding {
	names, places := make([]string, len(f.Places)), make([]place, len(f.Places))
	for i, p := range f.Places {
		names[i] = p.Host
		if p.GUID != 0 {
			names[i] = cmp.Or(p.Host, p.GUID.String())
		}
		label := names[i]
		if p.Adapter != "" {
			label += " " + p.Adapter
		}
		if p.Port != 0 {
			label += fmt.Sprintf(" port %d", p.Port)
		}
		places[i] = place{d.find(p.Host, p.GUID), line(label), line(p.Evidence)}
	}
	return finding{f.ID, f.Severity, line(f.Summary), line(f.Cure), line(display.Names(names)), places}
}
