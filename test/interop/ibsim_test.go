//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/topology"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

// radix is the number of ports that each switch of the tree uses.
const radix = 6

// TestIbsim walks a simulated fat tree under opensm, and then breaks it.
func TestIbsim(t *testing.T) {
	needTools(t, "ibsim", "opensm", "ibnetdiscover", "iblinkinfo", "perfquery", "sminfo", "dot")
	simulatorLibrary(t)
	darter := filepath.Join(installedDarter(t), "darter")
	enterStage(t, func() {
		spare := radix + 1
		network := fatTree(radix)
		network.join("leaf0", spare, "spine0", spare, "") // a second cable between two switches
		network.join("host1", 2, "leaf1", spare, "")      // and one adapter at two
		network.join("host4", 2, "leaf3", spare, `# "" lid 0 4xEDR`)
		network.add("Hca", "thin", 1)
		network.join("thin", 1, "leaf2", spare, "w=1")
		s := startSimulator(t, darter, network)

		report := s.topology("host1")
		s.wantSameAsIbnetdiscover(&report.Subnets[0])
		wantFindings(t, report, "link-narrow thin/1", "subnet-no-master host1/1")

		s.order(`Unlink "thin"`)
		master := s.startManager("host0", "9")
		master.awaitActive()
		standby := s.startManager("host3", "2")
		standby.awaitStandby()
		report = s.topology("host1")
		healthy := &report.Subnets[0]
		s.wantSameAsIbnetdiscover(healthy)
		wantFindings(t, report)
		if want := []diag.Manager{
			{At: diag.LinkEnd{GUID: nodeNamed(t, healthy, "host0").GUID, Port: 1}, State: "master", Priority: 9},
			{At: diag.LinkEnd{GUID: nodeNamed(t, healthy, "host3").GUID, Port: 1}, State: "standby", Priority: 2},
		}; !slices.Equal(healthy.Managers, want) {
			t.Errorf("the managers are %+v, want %+v", healthy.Managers, want)
		}

		s.order(`ReLink "thin"`)
		master.awaitActive()
		s.plantCounters(healthy)

		// A sweep that is still under way would mend the duplicates.
		standby.stop()
		master.stop()
		s.plantDuplicatesAndSilence(healthy)
	})
}

// plantCounters has an agent walk, for a command that is outside the simulator.
func (s *simulator) plantCounters(healthy *diag.Subnet) {
	t := s.t
	s.order(`PerformanceSet "spine1"[2] PortCounters.SymbolErrorCounter=77`)
	s.order(`PerformanceSet "host2"[1] PortCounters.LinkErrorRecoveryCounter=255`)
	s.order(`PerformanceSet "host5"[1] PortCounters.LinkDownedCounter=40`) // restarts are no fault
	s.order(`PerformanceSet "core0"[1] PortCountersExtended.PortXmitData=123456789012`)
	agent := firstAddress(t, s.on("host1", s.darter, "agent", "--listen", "127.0.0.1:0", "--sysfs", sysfstest.New(t, 0).Sysfs))

	walked := make(chan struct{})
	raised := make(chan struct{})
	go func() {
		defer close(raised)
		for count := 1; ; count++ {
			fmt.Fprintf(s.console, "PerformanceSet \"leaf3\"[1] PortCounters.PortRcvErrors=%d\n", count)
			if _, err := s.replies.ReadString('>'); err != nil {
				return
			}
			select {
			case <-walked:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	report := s.decode(exec.Command(s.darter, "fabric", "topology", "--json", "--hosts", agent, "--timeout", rig.Patience.String()))
	close(walked)
	<-raised
	s.order(`PerformanceSet "leaf3"[1] PortCounters.PortRcvErrors=0`)
	wantFindings(t, report, "link-counter-saturated host2/1", "link-errors spine1/2", "link-errors-rising leaf3/1", "link-narrow thin/1")

	core := nodeNamed(t, &report.Subnets[0], "core0").Ports[1].Counters["port_xmit_data"]
	if core == nil || *core < 123456789012 || *core > 123456789012+1<<24 { // it counts the walk's own datagrams
		t.Errorf("the wide counter is %v", core)
	}
	spine := nodeNamed(t, &report.Subnets[0], "spine1")
	theirs := s.output(s.on("host0", "perfquery", fmt.Sprint(spine.Ports[0].LID), "2"))
	if ours := *spine.Ports[2].Counters["symbol_error"]; ours != 77 || !regexp.MustCompile(`SymbolErrorCounter:\.*77\n`).Match(theirs) {
		t.Errorf("we read %d symbol errors, and perfquery\n%s", ours, theirs)
	}

	var graph bytes.Buffer
	rig.Check(t, report.WriteGraphviz(&graph))
	dot := exec.Command("dot", "-Tcanon")
	dot.Stdin = &graph
	if edges := bytes.Count(s.output(dot), []byte(" -- ")); edges != len(healthy.Links)+1+2 { // with thin, and the agent's two ports
		t.Errorf("dot has %d edges for %d links", edges, len(report.Subnets[0].Links))
	}
}

// plantDuplicatesAndSilence expects no word of the missing master, as the silent host might be one.
func (s *simulator) plantDuplicatesAndSilence(healthy *diag.Subnet) {
	s.order(`Guid "host15" %d`, uint64(nodeNamed(s.t, healthy, "host2").GUID))
	s.order(`Baselid "host9"[1] %d`, nodeNamed(s.t, healthy, "host8").Ports[0].LID)
	s.order(`Error "host12"[1] 100`)
	half := radix / 2
	at := func(host int) string { return fmt.Sprintf("leaf%d/%d", host/half, host%half+1) }
	wantFindings(s.t, s.topology("host1"), "link-counter-saturated host2/1", "link-errors spine1/2", "link-narrow thin/1",
		"subnet-duplicate-guid "+at(15), "subnet-duplicate-lid host8/1", "subnet-duplicate-lid host9/1", "subnet-incomplete "+at(12))
}

func nodeNamed(t *testing.T, subnet *diag.Subnet, name string) diag.SubnetNode {
	t.Helper()
	i := slices.IndexFunc(subnet.Nodes, func(node diag.SubnetNode) bool { return node.Description == name })
	if i < 0 {
		t.Fatalf("no node is called %s", name)
	}
	return subnet.Nodes[i]
}

// wantFindings takes "ID node/port" for each place, sorted.
func wantFindings(t *testing.T, report topology.Report, want ...string) {
	t.Helper()
	var got []string
	for _, finding := range report.Findings {
		for _, place := range finding.Places {
			got = append(got, fmt.Sprintf("%s %s/%d", finding.ID, place.Host, place.Port))
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("found %q, want %q:\n%+v", got, want, report.Findings)
	}
}

var (
	theirNode = regexp.MustCompile(`(?m)^(Switch|Ca)\s+(\d+) "[SH]-([0-9a-f]{16})"\s+# "([^"]*)"`)
	theirLink = regexp.MustCompile(`(?m)^\w+ +(\d+) +(\d+) 0x(\w+) (\w+) (\w+) +- \w+ +(\d+) +(\d+) 0x(\w+) \(`)
)

// wantSameAsIbnetdiscover compares each node's kind, ports, GUID and description, and each link's
// width and speed, with the LID, number and GUID of its ports.
func (s *simulator) wantSameAsIbnetdiscover(subnet *diag.Subnet) {
	s.t.Helper()
	var ours, theirs []string
	for _, pattern := range []struct {
		*regexp.Regexp
		args []string
	}{{theirNode, nil}, {theirLink, []string{"--ports"}}} {
		for _, match := range pattern.FindAllStringSubmatch(string(s.output(s.on("host1", "ibnetdiscover", pattern.args...))), -1) {
			theirs = append(theirs, strings.Join(match[1:], " "))
		}
	}
	ports := map[diag.LinkEnd]string{}
	for _, node := range subnet.Nodes {
		kind := map[string]string{"switch": "Switch", "adapter": "Ca"}[node.Kind]
		ours = append(ours, fmt.Sprintf("%s %d %016x %s", kind, node.PortCount, uint64(node.GUID), node.Description))
		for _, port := range node.Ports {
			base := port
			if node.Kind == "switch" {
				base = node.Ports[0]
			}
			ports[diag.LinkEnd{GUID: node.GUID, Port: port.Number}] = fmt.Sprintf("%d %d %016x", base.LID, port.Number, uint64(base.GUID))
		}
	}
	for _, link := range subnet.Links {
		a, mode, b := ports[link.Ends[0]], " "+strconv.Itoa(link.Width)+"x "+link.Speed+" ", ports[link.Ends[1]]
		ours = append(ours, a+mode+b, b+mode+a)
	}
	slices.Sort(ours)
	slices.Sort(theirs)
	if len(ours) != len(theirs) {
		s.t.Fatalf("we have %d nodes and ends of links, and ibnetdiscover %d", len(ours), len(theirs))
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			s.t.Fatalf("we have %q, and ibnetdiscover %q", ours[i], theirs[i])
		}
	}
}
