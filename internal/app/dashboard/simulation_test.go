package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

// A simulation is a made-up cluster on a fat tree, with no agents. Its hosts' clocks step at each reading.
type simulation struct {
	snapshot diag.Snapshot
	lossy    int // the host whose large transfers fail, if not negative

	surveys, samples, probes atomic.Int32

	mu    sync.Mutex
	words [][2]uint64 // sent and received, of each host
}

const simulatedStep = 2 * time.Second

func simulate(t *testing.T, hosts int) *simulation {
	model, err := diag.Inspect(t.Context(), diag.InspectOptions{Sysfs: sysfstest.New(t, 0).Sysfs, Transports: []diag.Transport{}})
	rig.Check(t, err)
	model.Adapters, model.Addresses = model.Adapters[:1], nil // the InfiniBand one
	encoded, err := json.Marshal(model)
	rig.Check(t, err)

	s := &simulation{lossy: -1, words: make([][2]uint64, hosts)}
	for i := range hosts {
		inventory := new(diag.Inventory)
		rig.Check(t, json.Unmarshal(encoded, inventory))
		inventory.Hostname = fmt.Sprintf("node%0*d", len(fmt.Sprint(hosts)), i+1)
		inventory.BootID = inventory.Hostname
		adapter := &inventory.Adapters[0]
		adapter.GUID += diag.GUID(i) << 8
		adapter.Ports[0].LID = uint16(100 + i)
		adapter.Ports[0].GIDs = []diag.GIDEntry{{Address: netip.MustParseAddr("fe80::" + adapter.GUID.String())}}
		s.snapshot.Hosts = append(s.snapshot.Hosts, diag.Host{Name: inventory.Hostname, Inventory: inventory})
	}
	s.cable()
	return s
}

func (s *simulation) adapter(host int) *diag.Adapter {
	return &s.snapshot.Hosts[host].Inventory.Adapters[0]
}

// cable joins the hosts by two tiers of switches. The hosts' links come first.
func (s *simulation) cable() {
	hosts := s.snapshot.Hosts
	perLeaf := int(math.Ceil(math.Sqrt(float64(len(hosts)))))
	leaves := (len(hosts) + perLeaf - 1) / perLeaf
	var subnet diag.Subnet
	add := func(guid diag.GUID, kind, description string) int {
		subnet.Nodes = append(subnet.Nodes, diag.SubnetNode{GUID: guid, Kind: kind, Description: description})
		return len(subnet.Nodes) - 1
	}
	plug := func(node int) diag.LinkEnd {
		n := &subnet.Nodes[node]
		n.Ports = append(n.Ports, diag.SubnetPort{Number: len(n.Ports) + 1, State: "active", MaxWidth: 4, MaxSpeed: "HDR"})
		return diag.LinkEnd{GUID: n.GUID, Port: len(n.Ports)}
	}
	join := func(a, b int) {
		subnet.Links = append(subnet.Links, diag.Link{Ends: [2]diag.LinkEnd{plug(a), plug(b)}, Width: 4, Speed: "HDR"})
	}
	for leaf := range leaves {
		add(diag.GUID(0x1000+leaf), "switch", fmt.Sprint("leaf", leaf+1))
	}
	for i, host := range hosts {
		join(i/perLeaf, add(s.adapter(i).GUID, "adapter", host.Name+" mlx5_0"))
	}
	for i := range max(1, leaves/2) {
		spine := add(diag.GUID(0x2000+i), "switch", fmt.Sprint("spine", i+1))
		for leaf := range leaves {
			join(leaf, spine)
		}
	}
	subnet.Origin = subnet.Links[0].Ends[1]
	subnet.Managers = []diag.Manager{{At: subnet.Origin, State: "master"}}
	s.snapshot.Subnets = []diag.Subnet{subnet}
}

// spoil plants one fault that each part of the page shows, in a cluster of at least 16.
func (s *simulation) spoil() *simulation {
	hosts, links := s.snapshot.Hosts, s.snapshot.Subnets[0].Links
	sixteenth := len(hosts) / 16
	for i := range sixteenth + 1 {
		s.adapter(6*sixteenth + i).Firmware = "20.31.1014"
	}
	s.adapter(2 * sixteenth).PCIe.Width = 8
	links[len(links)-2].Width = 1
	s.lossy = 11 * sixteenth
	return s
}

func (s *simulation) silence(host int) {
	s.snapshot.Hosts[host].Inventory = nil
	s.snapshot.Hosts[host].Failure = &diag.Failure{ID: "agent-slow", Reason: "no answer within 3s"}
}

func (s *simulation) names() (names []string) {
	for _, host := range s.snapshot.Hosts {
		names = append(names, host.Name)
	}
	return names
}

func (s *simulation) Survey(context.Context) (*diag.Snapshot, error) {
	s.surveys.Add(1)
	return &s.snapshot, nil
}

// Sample has most hosts run a job that alternates between computing and exchanging, and a few serve storage.
func (s *simulation) Sample(context.Context) ([]diag.HostSample, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	step := int(s.samples.Add(1))
	noise := rand.New(rand.NewPCG(uint64(step), 0))
	samples := make([]diag.HostSample, len(s.words))
	for i, host := range s.snapshot.Hosts {
		samples[i] = diag.HostSample{Name: host.Name, Failure: host.Failure}
		if host.Inventory == nil {
			continue
		}
		job := i * 16 / len(samples) / 5
		busy := (0.5 + 0.3*math.Sin(float64(step)/float64(4+3*job)+float64(job))) * (0.9 + 0.2*noise.Float64())
		shares := [][2]float64{{1, 0.9}, {0.6, 0.5}, {0.3, 0.3}, {0.02, 0.9}}[job]
		for way, share := range shares {
			s.words[i][way] += uint64(25e9 / 4 * busy * share * simulatedStep.Seconds())
		}
		adapter := s.adapter(i)
		samples[i].Sample = &diag.Sample{Time: time.Unix(0, 0).Add(time.Duration(step) * simulatedStep), Ports: []diag.PortSample{{
			Adapter: adapter.Name, Port: 1,
			Counters: diag.Counters{"port_xmit_data": new(s.words[i][0]), "port_rcv_data": new(s.words[i][1]), "symbol_error": new(uint64(0))},
		}}}
	}
	return samples, nil
}

// Probe tries each host with about 16 others, which for 16 hosts is all pairs.
func (s *simulation) Probe(context.Context, diag.ProbeOptions) (*diag.Matrix, error) {
	s.probes.Add(1)
	m := &diag.Matrix{Hosts: s.names()}
	noise := rand.New(rand.NewPCG(1, 2))
	for from, host := range s.snapshot.Hosts {
		for _, to := range noise.Perm(len(m.Hosts))[:min(16, len(m.Hosts))] {
			if to <= from || host.Inventory == nil || s.snapshot.Hosts[to].Inventory == nil {
				continue
			}
			p := diag.Probe{From: from, To: to, Transport: "ibverbs", Latency: 1.2 + noise.Float64()/4}
			p.Bandwidth = float64(min(s.adapter(from).PCIe.Width, s.adapter(to).PCIe.Width)) * (1.4e9 + 1e8*noise.Float64())
			if from == s.lossy || to == s.lossy {
				p.Bandwidth, p.FailedAt, p.Reason = 0, "large", "no answer within 3s"
			}
			m.Probes = append(m.Probes, p)
		}
	}
	if s.lossy >= 0 {
		m.Findings = []diag.Finding{{
			ID: "probe-host", Severity: diag.Critical, Summary: "Transfers fail with a host whose partners do well with others",
			Cure:   "If only large messages fail, give its interface and its switch port the MTU of the rest.",
			Places: []diag.Place{{Host: m.Hosts[s.lossy], Evidence: "all of its probes failed"}},
		}}
	}
	return m, nil
}
