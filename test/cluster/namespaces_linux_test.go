package cluster

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

const hostCount = 64

// The hosts with faults that no tree can have.
const (
	strayHost  = 50 // has an address on a network of its own
	frozenHost = 51
	alienHost  = 52 // has another secret
	narrowHost = 53 // its switch port drops large packets

	operator = 200 // runs the commands
	absentee = 201 // has no agent
	newcomer = 202 // has an agent of a later version
)

func ip(host int) string  { return fmt.Sprintf("10.7.0.%d", host+1) }
func mac(host int) string { return fmt.Sprintf("02:00:00:00:00:%02x", host) }

func TestSixtyFourHosts(t *testing.T) {
	t.Parallel()
	rig.DependOnCommand(t)
	rig.InOwnNetwork(t, func() {
		trees, want := plantFaults(t)
		secretFile := writeFile(t, secret)
		agents := buildCluster(t, trees, secretFile)
		serveLaterVersion(t)
		rig.Check(t, agents[frozenHost].Process.Signal(syscall.SIGSTOP))

		// Both commands mostly wait for their timeouts. Side by side, those can be long enough for a loaded machine.
		var commands sync.WaitGroup
		commands.Go(func() { t.Run("probe", func(t *testing.T) { probeCluster(t, secretFile) }) })
		t.Run("check", func(t *testing.T) {
			checked := decoded[report](t, 1, "fabric", "check", "--secret-file", secretFile, "--timeout", "18s",
				"--hosts", fmt.Sprintf("10.7.0.[1-%d],%s,%s", hostCount, ip(absentee), ip(newcomer)))
			wantFindings(t, checked.Findings, want)
		})
		commands.Wait()
	})
}

// probeCluster leaves out the frozen host, which would cost one more timeout. Each round costs one.
func probeCluster(t *testing.T, secretFile string) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("CLUSTER_TEST_ROUNDS"), "2")) // 61 is all pairs
	rig.Check(t, err)
	matrix := decoded[diag.Matrix](t, 1, "fabric", "probe", "--secret-file", secretFile, "--timeout", "9s",
		"--hosts", fmt.Sprintf("10.7.0.[1-%d,%d-%d]", frozenHost, frozenHost+2, hostCount), "--rounds", fmt.Sprint(rounds))
	wantFindings(t, matrix.Findings, map[string][]string{"probe-host": {ip(narrowHost)}, "agent-refused": {ip(alienHost)}})
	for _, p := range matrix.Probes {
		narrow := matrix.Hosts[p.From] == ip(narrowHost) || matrix.Hosts[p.To] == ip(narrowHost)
		if narrow != (p.FailedAt == "large") || narrow != (p.Bandwidth == 0) || p.Transport != "iwarp" || p.Latency <= 0 {
			t.Errorf("got %+v", p)
		}
	}
	if least := min(rounds, 61) * (hostCount/2 - 2); len(matrix.Probes) < least {
		t.Errorf("%d pairs were probed, want at least %d", len(matrix.Probes), least)
	}
}

// plantFaults returns the hosts' trees, and the hosts on which each finding is due.
func plantFaults(t *testing.T) (trees []*sysfstest.Tree, want map[string][]string) {
	for host := range hostCount {
		trees = append(trees, sysfstest.New(t, host))
	}
	want = map[string][]string{
		"address-unreachable": {ip(strayHost)},
		"agent-slow":          {ip(frozenHost)},
		"agent-refused":       {ip(alienHost)},
		"agent-down":          {ip(absentee)},
		"agent-version":       {ip(newcomer)},
	}
	for i, fault := range sysfstest.Faults {
		fault.Plant(trees[i+1])
		if want[fault.ID] = []string{ip(i + 1)}; fault.Copies {
			want[fault.ID] = append(want[fault.ID], ip(0))
		}
	}
	return trees, want
}

// buildCluster starts an agent for each tree, in a network namespace on a switch with jumbo frames.
// The operator keeps to small frames, and so hears from every host.
func buildCluster(t *testing.T, trees []*sysfstest.Tree, secretFile string) []*agent {
	wiring := fmt.Sprintf("link set lo up\nlink add switch address %s type bridge\n", mac(operator))
	var agents []*agent
	var setups []io.WriteCloser
	for host, tree := range trees {
		file := secretFile
		if host == alienHost {
			file = writeFile(t, "that of another cluster")
		}
		cmd := exec.Command("sh", "-c", `PATH=$PATH:/usr/sbin:/sbin ip -batch - && exec "$@"`, "sh",
			os.Getenv(programVariable), "agent", "--listen", ":7473", "--sysfs", tree.Sysfs, "--secret-file", file)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		setup, err := cmd.StdinPipe()
		rig.Check(t, err)
		agents, setups = append(agents, startAgent(t, cmd)), append(setups, setup)

		mtu := 9000
		if host == narrowHost {
			mtu = 1500
		}
		wiring += fmt.Sprintf("link add port%d mtu %d master switch up type veth peer name eth0 address %s netns %d\n",
			host, mtu, mac(host), cmd.Process.Pid)
	}
	wiring += "link set switch mtu 1400 up\n" + neighbours("switch")
	for _, host := range []int{operator, absentee, newcomer} {
		wiring += fmt.Sprintf("address add %s/24 dev switch\n", ip(host))
	}
	rig.IP(t, wiring)

	for host, setup := range setups {
		script := fmt.Sprintf("link set eth0 mtu 9000 up\naddress add %s/24 dev eth0\n", ip(host)) + neighbours("eth0")
		switch host {
		case strayHost:
			script += "address add 10.99.0.1/24 dev eth0\n"
		case narrowHost: // a packet that is yet to be segmented would pass any MTU
			script += "link set eth0 gso_max_segs 1\n"
		}
		_, err := io.WriteString(setup, script)
		rig.Check(t, err, setup.Close())
	}
	for host, a := range agents {
		a.awaitAddress(t)
		rig.AwaitCarrier(t, fmt.Sprint("port", host))
	}
	t.Cleanup(func() { // before each is waited for, so that those with a stalled probe wind up together
		for _, a := range agents {
			a.stop()
		}
	})
	return agents
}

// neighbours fills an interface's ARP table. All namespaces share a limit of 1,024 learnt entries.
func neighbours(device string) string {
	var script strings.Builder
	for host := range hostCount {
		fmt.Fprintf(&script, "neighbour add %s lladdr %s dev %s\n", ip(host), mac(host), device)
	}
	return script.String()
}

func serveLaterVersion(t *testing.T) {
	ln, err := net.Listen("tcp", ip(newcomer)+":7473")
	rig.Check(t, err)
	rig.CloseAtEnd(t, ln)
	go func() {
		_ = http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(agentapi.VersionHeader, "2")
			http.NotFound(w, r)
		}))
	}()
}
