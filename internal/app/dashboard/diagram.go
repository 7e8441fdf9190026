package dashboard

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/diag"
)

// A diagram is a network, sorted into tiers for the page to draw.
type diagram struct {
	Caption line    `json:"caption"`
	Hubs    []hub   `json:"hubs"`
	Trunks  []trunk `json:"trunks,omitzero"`
}

// A hub is a switch or an IP network. Those with endpoints are in tier 0, their other neighbours in 1, and so on.
type hub struct {
	Name      line          `json:"name"`
	Tier      int           `json:"tier"`
	Severity  diag.Severity `json:"severity"`
	Endpoints []endpoint    `json:"endpoints,omitzero"`
}

// An endpoint is a port of an adapter or a router, with its cable.
type endpoint struct {
	Name     line          `json:"name"`
	Host     int           `json:"host"`
	Severity diag.Severity `json:"severity"`
	Detail   line          `json:"detail"`
}

// A trunk is all the cables between two hubs.
type trunk struct {
	Ends     [2]int        `json:"ends"`
	Severity diag.Severity `json:"severity"`
	// Detail describes the worst of them.
	Detail line `json:"detail"`

	cables int
}

// drawNetworks hangs each Ethernet port on its IP network, which is all that hosts know of their switches.
func drawNetworks(surveyed []diag.Host, hosts []host) diagram {
	members := make(map[netip.Prefix][]endpoint)
	for i, h := range surveyed {
		if h.Inventory == nil {
			continue
		}
		for _, s := range subjects(h.Inventory) {
			if network := s.port.Network; s.port.LinkLayer == "ethernet" {
				detail := linef("%s on %s, %s %s", s.name(), cmp.Or(s.port.Interface, "no interface"), s.port.State, linkText(s.port))
				members[network] = append(members[network], endpoint{hosts[i].Name, i, hosts[i].Severity, detail})
			}
		}
	}
	d := diagram{Caption: "Ethernet: ports by IP network. Its switches can't be seen from the hosts."}
	for _, network := range slices.SortedFunc(maps.Keys(members), netip.Prefix.Compare) {
		name := line("no IPv4 address")
		if network.IsValid() {
			name = line(network.String())
		}
		d.Hubs = append(d.Hubs, hub{Name: name, Endpoints: members[network]})
	}
	return d
}

// A subnetDrawing is the diagram of an InfiniBand subnet in the making.
type subnetDrawing struct {
	diagram
	directory directory
	hosts     []host
	names     map[diag.GUID]string
	hubAt     map[diag.GUID]int
	trunkAt   map[[2]int]int
	faults    map[diag.LinkEnd]diag.Severity // port 0 stands for the whole node
}

func drawSubnet(subnet diag.Subnet, findings []diag.Finding, directory directory, hosts []host) diagram {
	d := subnetDrawing{
		directory: directory, hosts: hosts, names: make(map[diag.GUID]string), hubAt: make(map[diag.GUID]int),
		trunkAt: make(map[[2]int]int), faults: make(map[diag.LinkEnd]diag.Severity),
	}
	for _, f := range findings {
		for _, p := range f.Places {
			at := diag.LinkEnd{GUID: p.GUID, Port: p.Port}
			d.faults[at] = worse(d.faults[at], f.Severity)
		}
	}
	d.addSwitches(subnet.Nodes)
	switches := len(d.Hubs)
	for _, link := range subnet.Links {
		d.addLink(link)
	}
	d.finish()
	d.Caption = linef("InfiniBand: %s, %s and %s", counted(switches, "switch", "switches"),
		counted(len(subnet.Nodes)-switches, "adapter", "adapters"), counted(len(subnet.Links), "link", "links"))
	return d.diagram
}

// addSwitches goes by name, which tends to keep a rack or a pod together.
func (d *subnetDrawing) addSwitches(nodes []diag.SubnetNode) {
	d.Hubs = []hub{}
	byName := func(a, b diag.SubnetNode) int { return compareNames(a.Description, b.Description) }
	for _, node := range slices.SortedStableFunc(slices.Values(nodes), byName) {
		d.names[node.GUID] = cmp.Or(node.Description, node.GUID.String())
		if node.Kind == "switch" {
			d.hubAt[node.GUID] = len(d.Hubs)
			d.Hubs = append(d.Hubs, hub{Name: line(d.names[node.GUID]), Severity: d.faults[diag.LinkEnd{GUID: node.GUID}]})
		}
	}
}

// compareNames puts leaf2 before leaf10.
func compareNames[T ~string](a, b T) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }

func (d *subnetDrawing) addLink(link diag.Link) {
	a, b := link.Ends[0], link.Ends[1]
	severity := worse(d.faults[a], d.faults[b])
	detail := linef("%s port %d to %s port %d, %dX %s", d.names[a.GUID], a.Port, d.names[b.GUID], b.Port, link.Width, link.Speed)
	hubA, isSwitchA := d.hubAt[a.GUID]
	hubB, isSwitchB := d.hubAt[b.GUID]
	switch {
	case isSwitchA && isSwitchB:
		d.addCable([2]int{min(hubA, hubB), max(hubA, hubB)}, severity, detail)
	case isSwitchA:
		d.addEndpoint(hubA, b.GUID, severity, detail)
	case isSwitchB:
		d.addEndpoint(hubB, a.GUID, severity, detail)
	default:
		d.Hubs = append(d.Hubs, hub{Name: "direct cable"})
		d.addEndpoint(len(d.Hubs)-1, a.GUID, severity, detail)
		d.addEndpoint(len(d.Hubs)-1, b.GUID, severity, detail)
	}
}

func (d *subnetDrawing) addCable(ends [2]int, severity diag.Severity, detail line) {
	at, seen := d.trunkAt[ends]
	if !seen {
		at, d.Trunks = len(d.Trunks), append(d.Trunks, trunk{Ends: ends, Detail: detail})
		d.trunkAt[ends] = at
	}
	t := &d.Trunks[at]
	t.cables++
	if worse(t.Severity, severity) != t.Severity {
		t.Severity, t.Detail = severity, detail
	}
}

func (d *subnetDrawing) addEndpoint(hub int, node diag.GUID, severity diag.Severity, detail line) {
	e := endpoint{line(d.names[node]), d.directory.find(d.names[node], node), worse(severity, d.faults[diag.LinkEnd{GUID: node}]), detail}
	if e.Host != noHost {
		e.Name, e.Severity = d.hosts[e.Host].Name, worse(e.Severity, d.hosts[e.Host].Severity)
	}
	d.Hubs[hub].Endpoints = append(d.Hubs[hub].Endpoints, e)
}

// finish sets the tiers, by a search outward from the hubs that have endpoints.
func (d *subnetDrawing) finish() {
	neighbours := make([][]int, len(d.Hubs))
	for i := range d.Trunks {
		t := &d.Trunks[i]
		a, b := t.Ends[0], t.Ends[1]
		neighbours[a], neighbours[b] = append(neighbours[a], b), append(neighbours[b], a)
		if t.cables > 1 {
			t.Detail += linef(", one of %d cables", t.cables)
		}
	}
	var queue []int
	placed := make([]bool, len(d.Hubs))
	for i, h := range d.Hubs {
		slices.SortStableFunc(h.Endpoints, func(a, b endpoint) int { return compareNames(a.Name, b.Name) })
		if placed[i] = h.Endpoints != nil; placed[i] {
			queue = append(queue, i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, next := range neighbours[queue[0]] {
			if !placed[next] {
				placed[next], d.Hubs[next].Tier = true, d.Hubs[queue[0]].Tier+1
				queue = append(queue, next)
			}
		}
	}
}
