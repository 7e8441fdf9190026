package diag

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/diag/fabrictest"
	"github.com/darter-rdma/darter/internal/diag/umad"
	"github.com/darter-rdma/darter/internal/wire/mad"
)

// A smallTree has two spines, and three leaves with two hosts each. The master is on the first host.
type smallTree struct {
	*fabrictest.Fabric
	hosts, leaves, spines []*fabrictest.Node
}

func newSmallTree(seed uint64) *smallTree {
	tree := &smallTree{Fabric: fabrictest.New(seed)}
	add := func(kind mad.NodeType, name string, count int, ports uint8) (nodes []*fabrictest.Node) {
		for i := range count {
			nodes = append(nodes, tree.Add(kind, fmt.Sprint(name, i), ports))
		}
		return nodes
	}
	tree.hosts, tree.leaves, tree.spines = add(mad.Adapter, "host", 6, 2), add(mad.Switch, "leaf", 3, 6), add(mad.Switch, "spine", 2, 6)
	for i, leaf := range tree.leaves {
		for j := range 2 {
			fabrictest.Join(leaf.Ports[1+j], tree.hosts[2*i+j].Ports[1])
			fabrictest.Join(leaf.Ports[3+j], tree.spines[j].Ports[1+i])
		}
	}
	tree.hosts[0].Ports[1].RunManager(mad.Master)
	return tree
}

func (s *smallTree) walk(t *testing.T) Subnet {
	t.Helper()
	subnet, err := walkSubnet(t.Context(), s, DiscoverOptions{Interval: time.Nanosecond})
	if err != nil {
		t.Fatal(err)
	}
	return subnet
}

// silence has a node ignore some attributes.
func (s *smallTree) silence(node *fabrictest.Node, attributes ...mad.Attribute) {
	s.Meddle = func(by *fabrictest.Node, request *mad.Datagram, _ *[mad.Size]byte) bool {
		return by == node && slices.Contains(attributes, request.Attribute)
	}
}

// atEachReading changes a host's counters after each time that they are read.
func (s *smallTree) atEachReading(host int, change func(*mad.PortCounters)) {
	s.Meddle = func(by *fabrictest.Node, request *mad.Datagram, _ *[mad.Size]byte) bool {
		if by == s.hosts[host] && request.Attribute == mad.AttrPortCounters {
			change(&by.Ports[1].Counters)
		}
		return false
	}
}

func (s *smallTree) eachLinkedPort(change func(*fabrictest.Port)) {
	for _, node := range s.Nodes {
		for _, port := range node.Ports {
			if port.State != mad.Down {
				change(port)
			}
		}
	}
}

func TestSubnetIgnoresTheOrderOfAnswers(t *testing.T) {
	want := newSmallTree(0).walk(t)
	if len(want.Nodes) != 11 || len(want.Links) != 12 || want.Links[0] != (Link{[2]LinkEnd{{1 << 16, 1}, {7 << 16, 1}}, 4, "HDR"}) {
		t.Fatalf("%d nodes, and the links %v", len(want.Nodes), want.Links)
	}
	for seed := range uint64(10) {
		got := newSmallTree(seed).walk(t)
		if got.Time = want.Time; !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
}

func TestSubnetTrafficCounters(t *testing.T) {
	tree := newSmallTree(1)
	tree.hosts[1].Ports[1].Counters[mad.XmitData] = 1 << 40
	tree.hosts[2].Ports[1].Counters[mad.XmitData] = 1 << 40
	tree.silence(tree.hosts[2], mad.AttrPortCountersExtended)
	subnet := tree.walk(t)
	for host, want := range map[int]uint64{1: 1 << 40, 2: 1<<32 - 1} {
		if got := *subnet.Nodes[host].Ports[0].Counters["port_xmit_data"]; got != want || len(subnet.Gaps) > 0 {
			t.Errorf("host %d has %d, want %d; gaps: %v", host, got, want, subnet.Gaps)
		}
	}
}

// Whatever nodes answer, the walk ends, and its links join nodes that it lists.
func TestSubnetOfGarbledAnswers(t *testing.T) {
	for seed := range uint64(300) {
		tree, random := newSmallTree(seed), rand.New(rand.NewPCG(seed, 2))
		tree.Meddle = func(by *fabrictest.Node, _ *mad.Datagram, response *[mad.Size]byte) bool {
			if by != tree.hosts[0] && random.IntN(3) == 0 {
				response[64+random.IntN(40)] = byte(random.IntN(12))
			}
			return false
		}
		wantSoundLinks(t, seed, tree.walk(t))
	}
}

func wantSoundLinks(t *testing.T, seed uint64, subnet Subnet) {
	checkSubnets(&Snapshot{Subnets: []Subnet{subnet}})
	index := indexSubnet(&subnet)
	for _, link := range subnet.Links {
		for i, end := range link.Ends {
			if _, listed := index.ports[end]; !listed || index.peers[end] != link.Ends[1-i] {
				t.Fatalf("seed %d: %v is missing, or has two cables", seed, end)
			}
		}
	}
}

// FuzzWalk's script has three bytes for each fault: the number of an answer, a place in its attribute, and a value.
func FuzzWalk(f *testing.F) {
	f.Add(uint64(0), []byte{})
	f.Add(uint64(1), []byte{3, 2, 2, 3, 3, 255, 9, 36, 7, 20, 19, 1, 40, 17, 0})
	f.Fuzz(func(t *testing.T, seed uint64, script []byte) {
		tree, answers := newSmallTree(seed), 0
		tree.Meddle = func(by *fabrictest.Node, _ *mad.Datagram, response *[mad.Size]byte) bool {
			for fault := range slices.Chunk(script[:len(script)/3*3], 3) {
				if by != tree.hosts[0] && int(fault[0]) == answers {
					response[64+fault[1]%64] = fault[2]
				}
			}
			answers++
			return false
		}
		wantSoundLinks(t, seed, tree.walk(t))
	})
}

func TestDiscoverWalksEachSubnetOnce(t *testing.T) {
	// Ports 1 and 2 are in one subnet, and 3 in another.
	subnets := map[uint64][]SubnetPort{1: {{GUID: 1}, {GUID: 2}}, 2: {{GUID: 1}, {GUID: 2}}, 3: {{GUID: 3}}}
	for name, test := range map[string]struct {
		fails   map[uint64]error
		subnets int
		want    error
	}{
		"all work":                   {nil, 2, nil},
		"another port sees the same": {map[uint64]error{1: fs.ErrPermission}, 2, nil},
		"a subnet is left out":       {map[uint64]error{3: fs.ErrPermission}, 1, fs.ErrPermission},
		"a virtual function":         {map[uint64]error{3: errors.ErrUnsupported}, 1, nil},
		"only those": {
			map[uint64]error{1: errors.ErrUnsupported, 2: errors.ErrUnsupported, 3: errors.ErrUnsupported}, 0, errors.ErrUnsupported,
		},
	} {
		got, err := discoverFrom([]umad.LocalPort{{GUID: 1}, {GUID: 2}, {GUID: 3}}, func(port umad.LocalPort) (Subnet, error) {
			return Subnet{Nodes: []SubnetNode{{Ports: subnets[port.GUID]}}}, test.fails[port.GUID]
		})
		if len(got) != test.subnets || !errors.Is(err, test.want) {
			t.Errorf("%s: %d subnets, and %v", name, len(got), err)
		}
	}
}
