package diag_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

func wantChanges(t *testing.T, before, after *diag.Snapshot, want ...string) {
	t.Helper()
	var got []string
	for _, c := range diag.Compare(before, after) {
		got = append(got, fmt.Sprintf("%s/%s/%d %s: %s > %s", c.Host, c.Adapter, c.Port, c.What, c.Before, c.After))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestCompareHosts(t *testing.T) {
	before, after := &diag.Snapshot{Hosts: healthyHosts(t, 5)}, &diag.Snapshot{Hosts: healthyHosts(t, 6)}
	h := after.Hosts
	*ibPort(h[0]).Counters["port_xmit_data"] += 1000
	h[0].Inventory.Adapters[0].Interrupts[0].CPUs = "9"
	slices.Reverse(ibPort(h[0]).PartitionKeys)
	h[1].Inventory.Adapters[0].Firmware = "20.40.1"
	*ibPort(h[1]).Counters["symbol_error"] = 77
	h[2].Inventory.Adapters = h[2].Inventory.Adapters[:1]
	h[3].Inventory, h[3].Failure = nil, &diag.Failure{ID: "agent-slow"}
	after.Hosts = slices.Delete(h, 4, 5)
	wantChanges(t, before, after,
		"h1/mlx5_0/0 firmware: 20.39.1002 > 20.40.1", "h1/mlx5_0/1 symbol_error: 0 > 77", "h2/mlx5_1/0 adapter: present > ",
		"h3//0 host: answering > agent-slow", "h5//0 host:  > answering", "h4//0 host: answering > ")
	wantChanges(t, after, after)
	wantChanges(t, nil, nil)
}

func TestCompareSeesPlantedFaults(t *testing.T) {
	survey := func(tree *sysfstest.Tree) *diag.Snapshot {
		inventory := inspectTree(t, tree)
		inventory.Addresses = nil // the real host's, which may change
		return &diag.Snapshot{Hosts: []diag.Host{{Name: "h", Inventory: inventory}}}
	}
	tree := sysfstest.New(t, 1)
	for _, fault := range sysfstest.Faults {
		if fault.ID == "errors-rising" || strings.HasPrefix(fault.ID, "interrupts") {
			continue
		}
		before := survey(tree)
		if fault.Plant(tree); len(diag.Compare(before, survey(tree))) == 0 {
			t.Errorf("%s changes nothing", fault.ID)
		}
	}
}

func TestCompareSubnets(t *testing.T) {
	link := func(port int, to diag.GUID, width int) diag.Link {
		return diag.Link{Ends: [2]diag.LinkEnd{{GUID: 1, Port: port}, {GUID: to, Port: 1}}, Width: width, Speed: "HDR"}
	}
	before := &diag.Snapshot{Subnets: []diag.Subnet{{
		Nodes: []diag.SubnetNode{{GUID: 1, Description: "leaf"}, {GUID: 2, Description: "a"}, {GUID: 3, Description: "b"}},
		Links: []diag.Link{link(1, 2, 4), link(2, 3, 4)}, Managers: []diag.Manager{{At: diag.LinkEnd{GUID: 2, Port: 1}, State: "standby"}},
	}}}
	after := &diag.Snapshot{Subnets: []diag.Subnet{{
		Nodes: []diag.SubnetNode{{GUID: 1, Description: "leaf"}, {GUID: 2, Description: "A"}},
		Links: []diag.Link{link(1, 2, 1)}, Managers: []diag.Manager{{At: diag.LinkEnd{GUID: 2, Port: 1}, State: "master"}},
	}}}
	wantChanges(t, before, after, "leaf//1 link_rate: 4X HDR > 1X HDR", "leaf//2 link: to 0000:0000:0000:0003 port 1 > ",
		"A//0 description: a > A", "A//1 subnet_manager: standby > master", "b//0 node: present > ")
	wantChanges(t, before, &diag.Snapshot{Unwalked: "no permission"})
}

func savedSnapshot(t testing.TB) []byte {
	text, err := json.Marshal(diag.Snapshot{SchemaVersion: diag.SchemaVersion, Hosts: healthyHosts(t, 2)})
	rig.Check(t, err)
	return text
}

func TestReadSnapshot(t *testing.T) {
	text := string(savedSnapshot(t))
	for _, saved := range []string{text, "\uFEFF" + text + "\r\n", `{"newer": [1],` + text[1:]} {
		snapshot, err := diag.ReadSnapshot(strings.NewReader(saved))
		rig.Check(t, err)
		if again, err := json.Marshal(snapshot); err != nil || string(again) != text {
			t.Errorf("read %s, %v", again, err)
		}
	}
	for bad, want := range map[string]string{
		"":                                    "empty",
		text[:len(text)/2]:                    "cut short",
		text + text:                           "followed by",
		"node[01-64]":                         "not a snapshot",
		"[]":                                  "not a snapshot",
		`{"schema_version":1,"inventory":{}}`: "not a snapshot",
		`{"schema_version":2,"hosts":true}`:   "schema version 2",
		`{"schema_version":1,"hosts":true}`:   "damaged",
		strings.Replace(text, `"guid":"0000:`, `"guid":"`, 1):                  "isn't a GUID",
		`{"schema_version":1,"hosts":[{}` + strings.Repeat(",{}", 9999) + "]}": "more than a cluster",
	} {
		if _, err := diag.ReadSnapshot(strings.NewReader(bad)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", bad, err, want)
		}
	}
}

// Users keep such files, so this one never changes, and every release must read all of it.
func TestSnapshotOfTheFirstRelease(t *testing.T) {
	text, err := os.ReadFile("testdata/snapshot-1.json")
	rig.Check(t, err)
	snapshot, err := diag.ReadSnapshot(bytes.NewReader(text))
	rig.Check(t, err)
	again, err := json.Marshal(snapshot)
	var stored, read any
	rig.Check(t, err, json.Unmarshal(text, &stored), json.Unmarshal(again, &read))
	wantWithin(t, "", stored, read)
}

// wantWithin compares JSON values, of which the second's objects may have more fields.
func wantWithin(t *testing.T, path string, stored, read any) {
	switch stored := stored.(type) {
	case map[string]any:
		fields, _ := read.(map[string]any)
		for name, value := range stored {
			wantWithin(t, path+"."+name, value, fields[name])
		}
	case []any:
		items, _ := read.([]any)
		if len(items) != len(stored) {
			t.Fatalf("%s has %d items, want %d", path, len(items), len(stored))
		}
		for i, value := range stored {
			wantWithin(t, fmt.Sprintf("%s[%d]", path, i), value, items[i])
		}
	default:
		if read != stored {
			t.Errorf("%s is %v, want %v", path, read, stored)
		}
	}
}

// FuzzSnapshot shows that no file, and so no agent, can crash what works on snapshots.
func FuzzSnapshot(f *testing.F) {
	seed := savedSnapshot(f)
	healthy, err := diag.ReadSnapshot(bytes.NewReader(seed))
	rig.Check(f, err)
	f.Add(seed)
	f.Add([]byte(`{"schema_version":1,"hosts":[{},{"inventory":{"earlier":{},"adapters":[{"pcie":{},"interrupts":[{}],"ports":[{"state":"active","link_layer":"infiniband","gids":[{}]}]}]}}],
		"subnets":[{"nodes":[{"ports":[{}]}],"links":[{}],"managers":[{}],"duplicates":[{}],"gaps":[{}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		snapshot, err := diag.ReadSnapshot(bytes.NewReader(text))
		if err != nil {
			return
		}
		wantSameJSON(t, diag.Check(snapshot), diag.Check(snapshot))
		diag.Compare(healthy, snapshot)
		if changes := diag.Compare(snapshot, snapshot); len(changes) > 0 {
			t.Errorf("it differs from itself: %+v", changes)
		}
	})
}
