package topology

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"unicode"

	"github.com/darter-rdma/darter/diag"
)

// cluster has a host on InfiniBand by a narrow link and on Ethernet, one without adapters, and one that is down.
func cluster(name string) *diag.Snapshot {
	port := diag.SubnetPort{Number: 1, LID: 5, State: "active", MaxWidth: 4, MaxSpeed: "EDR"}
	inner, outer := diag.SubnetPort{LID: 2}, diag.SubnetPort{Number: 7, State: "active", MaxWidth: 4, MaxSpeed: "EDR"}
	host := diag.LinkEnd{GUID: 1, Port: 1}
	return &diag.Snapshot{
		Subnets: []diag.Subnet{{
			Origin: host, Managers: []diag.Manager{{At: host, State: "master", Priority: 3}},
			Nodes: []diag.SubnetNode{
				{GUID: 1, Kind: "adapter", Description: name + " mlx5_0", Ports: []diag.SubnetPort{port}},
				{GUID: 2, Kind: "switch", Description: "leaf", Ports: []diag.SubnetPort{inner, outer}},
			},
			Links: []diag.Link{{Ends: [2]diag.LinkEnd{host, {GUID: 2, Port: 7}}, Width: 1, Speed: "EDR"}},
		}},
		Hosts: []diag.Host{
			{Name: name, Inventory: &diag.Inventory{Adapters: []diag.Adapter{
				{Name: "mlx5_0", GUID: 1, Ports: []diag.Port{{Number: 1, State: "active", LinkLayer: "infiniband"}, {Number: 2, State: "down"}}},
				{Name: "mlx5_1", GUID: 3, Ports: []diag.Port{{
					Number: 1, State: "active", LinkLayer: "ethernet", Rate: 100, Interface: "eth1", MTU: 9000, Network: netip.MustParsePrefix("10.1.0.0/16"),
					GIDs: []diag.GIDEntry{{Address: netip.MustParseAddr("fe80::1")}, {Address: netip.MustParseAddr("::ffff:10.1.0.1")}},
				}}},
			}}},
			{Name: "login", Inventory: &diag.Inventory{Addresses: []netip.Addr{netip.MustParseAddr("10.9.0.1")}}},
			{Name: "node2", Failure: &diag.Failure{Reason: name + " refused"}},
		},
	}
}

func render(t *testing.T, snapshot *diag.Snapshot) (text, graph string) {
	t.Helper()
	var textOut, graphOut strings.Builder
	report := Of(snapshot)
	if err := report.WriteText(&textOut); err != nil {
		t.Fatal(err)
	}
	if err := report.WriteGraphviz(&graphOut); err != nil {
		t.Fatal(err)
	}
	return textOut.String(), graphOut.String()
}

func TestTextAndGraph(t *testing.T) {
	const want = `InfiniBand, from node1 mlx5_0 port 1 (switches: 1, adapters: 1, routers: 0, links: 1)
  manager  node1 mlx5_0 port 1  master  priority 3

switch leaf  0000:0000:0000:0002  LID 2
    7  1X EDR  node1 mlx5_0 port 1  0000:0000:0000:0001  LID 5  link-narrow

Ethernet 10.1.0.0/16
  node1  mlx5_1 port 1  active  100 Gb/s  eth1  MTU 9000  10.1.0.1

No adapter
  login  10.9.0.1

No link
  node1  mlx5_0 port 2  down

link-narrow: Links use fewer lanes than both ends could
note: node2 is missing: node1 refused
`
	text, graph := render(t, cluster("node1"))
	if text != want {
		t.Errorf("got\n%s", text)
	}
	if edge := `"0/0000:0000:0000:0002" -- "0/0000:0000:0000:0001" [tooltip="port 7 to port 1\n1X EDR", ` +
		`label="port 7 to port 1, 1X EDR\nlink-narrow", ` + faulty; !strings.Contains(graph, edge) || strings.Count(graph, " -- ") != 4 {
		t.Errorf("got\n%s", graph)
	}
}

func TestTextMarksASwitchAndNotesAnAlias(t *testing.T) {
	snapshot := cluster("node1")
	snapshot.Subnets[0].Nodes[1].Ports[0].LID = 5
	snapshot.Aliases = []diag.Alias{{Name: "node3", SameAs: "node1"}}
	text, _ := render(t, snapshot)
	if !strings.Contains(text, "0002  LID 5  subnet-duplicate-lid\n") || !strings.Contains(text, "note: node3 is left out") {
		t.Errorf("got\n%s", text)
	}
}

func TestAdaptersBackToBack(t *testing.T) {
	snapshot := cluster("node1")
	snapshot.Subnets[0].Nodes[1].Kind = "adapter"
	if text, _ := render(t, snapshot); !strings.Contains(text, "adapter node1 mlx5_0  0000:0000:0000:0001\n    1  1X EDR  leaf port 7") {
		t.Errorf("got\n%s", text)
	}
}

func TestTextStaysText(t *testing.T) {
	plainText, plainGraph := render(t, cluster("node1"))
	text, graph := render(t, cluster("\"];\nx -- y \x1b[2J\t\v\xff&lt;\\"))
	for output, plain := range map[string]string{text: plainText, graph: plainGraph} {
		if strings.ContainsAny(output, "\x1b\v") || strings.Count(output, "\n") != strings.Count(plain, "\n") {
			t.Errorf("got\n%s", output)
		}
	}
	if unescaped := strings.NewReplacer(`\\`, "", `\"`, "").Replace(graph); strings.Count(unescaped, `"`) != strings.Count(plainGraph, `"`) || strings.Contains(graph, "&lt;") {
		t.Errorf("got\n%s", graph)
	}
}

// FuzzRender shows that no agent can crash the command, or control its terminal.
func FuzzRender(f *testing.F) {
	snapshot := cluster("node1")
	snapshot.SchemaVersion = diag.SchemaVersion
	seed, err := json.Marshal(snapshot)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	for _, text := range []string{"node1", "leaf", "mlx5_1", "eth1", "EDR", "active", "master", "switch"} {
		f.Add(bytes.ReplaceAll(seed, []byte(text), []byte(`\u001b`)))
	}
	f.Fuzz(func(t *testing.T, saved []byte) {
		snapshot, err := diag.ReadSnapshot(bytes.NewReader(saved))
		if err != nil {
			return
		}
		text, graph := render(t, snapshot)
		if strings.ContainsFunc(text+graph, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Errorf("got %q and %q", text, graph)
		}
	})
}
