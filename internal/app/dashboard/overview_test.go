package dashboard

import (
	"fmt"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/diag"
)

// marks lists each odd value, after the hosts that have it.
func marks(o *overview) (odd []string) {
	for _, g := range o.Groups {
		for _, l := range g.Lines {
			for _, c := range l.Cells {
				if c.Odd != "" {
					odd = append(odd, fmt.Sprintf("%s: %s", g.Label, c.Text))
				}
			}
		}
	}
	slices.Sort(odd)
	return odd
}

func TestOddValues(t *testing.T) {
	for name, c := range map[string]struct {
		change func(s *simulation)
		want   []string
	}{
		"none":         {func(*simulation) {}, nil},
		"the first":    {func(s *simulation) { s.adapter(0).Firmware = "1" }, []string{"node1: 1"}},
		"unknown":      {func(s *simulation) { s.adapter(0).Firmware = "" }, nil},
		"other board":  {func(s *simulation) { s.adapter(3).Board, s.adapter(3).Firmware = "other", "1" }, nil},
		"no adapter":   {func(s *simulation) { s.snapshot.Hosts[1].Inventory.Adapters = nil }, nil},
		"a port down":  {func(s *simulation) { s.adapter(2).Ports[0] = diag.Port{Number: 1, State: "down", Rate: 10} }, []string{"node3: down"}},
		"memory limit": {func(s *simulation) { s.snapshot.Hosts[1].Inventory.LockedMemory = new(int64(65536)) }, []string{"node2: 64 KiB"}},
		"a tie": {
			func(s *simulation) { s.adapter(0).Firmware, s.adapter(1).Firmware = "1", "1" },
			[]string{"node[1-2]: 1", "node[3-4]: 20.39.1002"},
		},
	} {
		s := simulate(t, 4)
		c.change(s)
		if got := marks(newOverview(&s.snapshot, nil)); !slices.Equal(got, c.want) {
			t.Errorf("%s: marked %q, want %q", name, got, c.want)
		}
	}
}

func TestLikePortsShareALine(t *testing.T) {
	s := simulate(t, 1)
	inventory := s.snapshot.Hosts[0].Inventory
	for i := 1; i < 8; i++ {
		inventory.Adapters = append(inventory.Adapters, inventory.Adapters[0])
		inventory.Adapters[i].Name = fmt.Sprint("mlx5_", i)
	}
	inventory.Adapters[5].Firmware = "1"
	lines := newOverview(&s.snapshot, nil).Groups[0].Lines
	if len(lines) != 2 || lines[0].Ports != "mlx5_[0-4,6-7]" || lines[1].Ports != "mlx5_5" {
		t.Errorf("got %v", lines)
	}
}

func TestDiagramOfAnOddSubnet(t *testing.T) {
	const leaf, spine, core, near, left, right = 1, 2, 3, 4, 5, 6
	subnet := diag.Subnet{Nodes: []diag.SubnetNode{
		{GUID: core, Kind: "switch", Description: "sw10"}, {GUID: spine, Kind: "switch", Description: "sw2"},
		{GUID: leaf, Kind: "switch", Description: "sw1"}, {GUID: near, Kind: "adapter", Description: "silent HCA-1"},
		{GUID: left, Kind: "adapter"}, {GUID: right, Kind: "adapter"},
	}}
	for port, ends := range [][2]diag.GUID{{leaf, spine}, {leaf, spine}, {spine, core}, {leaf, near}, {left, right}} {
		subnet.Links = append(subnet.Links, diag.Link{
			Ends: [2]diag.LinkEnd{{GUID: ends[0], Port: port + 1}, {GUID: ends[1], Port: port + 1}}, Width: 4, Speed: "HDR",
		})
	}
	snapshot := &diag.Snapshot{Hosts: []diag.Host{{Name: "silent.lab:7473"}}, Subnets: []diag.Subnet{subnet}}
	d := newOverview(snapshot, []diag.Finding{{Severity: diag.Warning, Places: []diag.Place{{GUID: spine, Port: 2}}}}).Diagrams[0]

	var hubs []string
	for _, h := range d.Hubs {
		hubs = append(hubs, fmt.Sprintf("%s in tier %d with %d", h.Name, h.Tier, len(h.Endpoints)))
	}
	want := []string{"sw1 in tier 0 with 1", "sw2 in tier 1 with 0", "sw10 in tier 2 with 0", "direct cable in tier 0 with 2"}
	if !slices.Equal(hubs, want) {
		t.Fatalf("got the hubs %q, want %q", hubs, want)
	}
	if e := d.Hubs[0].Endpoints[0]; e.Host != 0 {
		t.Errorf("the silent host's adapter is %+v", e)
	}
	if len(d.Trunks) != 2 || d.Trunks[0].Severity != diag.Warning || d.Trunks[1].Severity != "" ||
		d.Trunks[0].Detail != "sw1 port 2 to sw2 port 2, 4X HDR, one of 2 cables" {
		t.Errorf("got the trunks %+v", d.Trunks)
	}
}
