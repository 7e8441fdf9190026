//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/rig"
)

// expectFinding checks that doctor names a real fault, and nothing else. One driver is enough.
func (a adapter) expectFinding(t *testing.T, prefix, id, evidence string) {
	t.Helper()
	if a.driver == "rxe" {
		firstGuest.start(t, prefix+" ./darter doctor --interval 0").expect(1, " "+id+": ", evidence, "\n1 finding, ")
	}
}

func (a adapter) agreeWithDevinfo(t *testing.T) {
	var report struct{ Inventory diag.Inventory }
	rig.Check(t, json.Unmarshal([]byte(firstGuest.start(t, "./darter doctor --interval 0 --json").expect(0)), &report))
	if len(report.Inventory.Adapters) != 1 || len(report.Inventory.Adapters[0].Ports) != 1 {
		t.Fatalf("the inventory has %+v", report.Inventory.Adapters)
	}
	ours := report.Inventory.Adapters[0]
	port := ours.Ports[0]
	if !ours.Software || !strings.HasSuffix(ours.Driver, a.driver) || ours.DriverVersion != report.Inventory.Kernel ||
		port.Interface != "eth0" || port.Network != netip.MustParsePrefix("192.0.2.0/24") {
		t.Errorf("the adapter is %+v", ours)
	}

	devinfo := firstGuest.start(t, "ibv_devinfo -v").expect(0)
	theirs := map[string]string{}
	for _, field := range regexp.MustCompile(`(?m)^\s*(\w+):\s+(.*?)(?: \(\d+\))?$`).FindAllStringSubmatch(devinfo, -1) {
		theirs[field[1]] = strings.ToLower(field[2])
	}
	pathMTU := 4096
	for port.MTU > 0 && pathMTU+96 > port.MTU { // less the headers
		pathMTU /= 2
	}
	for name, value := range map[string]string{
		"hca_id": ours.Name, "node_guid": ours.GUID.String(), "phys_port_cnt": fmt.Sprint(len(ours.Ports)), "port": fmt.Sprint(port.Number),
		"state": "port_" + port.State, "link_layer": port.LinkLayer, "port_lid": fmt.Sprint(port.LID), "sm_lid": fmt.Sprint(port.ManagerLID),
		"active_width": fmt.Sprint(port.Width, "x"), "active_speed": fmt.Sprint(port.Rate/float64(port.Width), " gbps"),
		"active_mtu": fmt.Sprint(pathMTU), "pkey_tbl_len": fmt.Sprint(len(port.PartitionKeys)),
	} {
		if theirs[name] != value {
			t.Errorf("%s is %q, and by ibv_devinfo %q", name, value, theirs[name])
		}
	}
	if a.wire != "roce" { // of iWARP, it prints no more
		return
	}
	var gids []diag.GIDEntry
	for _, field := range regexp.MustCompile(`GID\[ *(\d+)\]:\s+(\S+), RoCE v(\d)`).FindAllStringSubmatch(devinfo, -1) {
		gid := diag.GIDEntry{Address: netip.MustParseAddr(field[2])}
		_, err := fmt.Sscan(field[1]+" "+field[3], &gid.Index, &gid.RoCEVersion)
		rig.Check(t, err)
		gids = append(gids, gid)
	}
	if len(gids) == 0 || !slices.Equal(port.GIDs, gids) || strings.ReplaceAll(port.PhysicalState, "-", "_") != theirs["phys_state"] {
		t.Errorf("the port is %+v, and by ibv_devinfo:\n%s", port, devinfo)
	}
}

// watchTraffic adds up the rates that top shows while the guest sends a file.
func (a adapter) watchTraffic(t *testing.T) {
	const size = 1 << 19
	updates, done := shared("top-updates"), shared("top-done")
	watcher := firstGuest.startFor(t, 5*patience, fmt.Sprintf(`./darter agent --listen 127.0.0.1:7473 >agent.out & agent=$!
		until grep -qs listening agent.out; do sleep 0.1; done
		./darter fabric top --hosts 127.0.0.1 --interval 1s --timeout 20s --json >%q &
		until [[ -e %q ]]; do sleep 0.5; done; kill $! $agent; wait`, updates, done))
	defer watcher.expect(0)
	defer func() { rig.Check(t, os.WriteFile(done, nil, 0o644)) }()

	var total traffic
	await := func(what string, enough func() bool) {
		for start := time.Now(); !enough(); total = a.addUpRates(t, updates) {
			if time.Since(start) > 2*patience {
				t.Fatalf("top never showed %s, but %+v", what, total)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	await("an update", func() bool { return total.updates > 0 })
	receiver := secondGuest.start(t, fmt.Sprintf("./darter recv --secret-file secret --listen %s:0 --dir $(mktemp -d)", secondGuest.address))
	firstGuest.start(t, fmt.Sprintf("head -c %d darter >watched && ./darter send --secret-file secret --transport ibverbs watched %s",
		size, receiver.listening())).expect(0, " over ibverbs ")
	receiver.expect(0)
	// The margins are wide, since top stamps an update a little after the agent reads its counters.
	await("the bytes", func() bool { return total.sent > size/2 })
	t.Logf("of %d bytes, top shows %+v", size, total)
	if total.sent > 3*size || total.received == 0 || total.received > total.sent/2 || total.packets < total.sent/65536 {
		t.Error("those don't fit")
	}
}

type traffic struct {
	updates                 int
	sent, received, packets float64
}

func (a adapter) addUpRates(t *testing.T, file string) (total traffic) {
	text, _ := os.ReadFile(file) // absent until top starts
	var last time.Time
	for line := range strings.Lines(string(text)) {
		var update struct {
			Time  time.Time
			Hosts []struct{ Ports []diag.Rate }
		}
		if !strings.HasSuffix(line, "\n") {
			break
		}
		rig.Check(t, json.Unmarshal([]byte(line), &update))
		if len(update.Hosts) != 1 || len(update.Hosts[0].Ports) != 1 {
			t.Fatalf("top says %s", line)
		}
		rate := update.Hosts[0].Ports[0]
		if rate.Adapter != a.name || rate.BytesSent == nil || rate.BytesReceived == nil || rate.PacketsSent == nil {
			t.Fatalf("top says %s", line)
		}
		if seconds := update.Time.Sub(last).Seconds(); total.updates > 0 {
			total.sent += *rate.BytesSent * seconds
			total.received += *rate.BytesReceived * seconds
			total.packets += *rate.PacketsSent * seconds
		}
		total.updates, last = total.updates+1, update.Time
	}
	return total
}
