package diag

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/diag/fabrictest"
	"github.com/darter-rdma/darter/internal/wire/mad"
)

// subnetCases gives "ID node/port" for each place of each finding.
var subnetCases = map[string]struct {
	plant func(*smallTree)
	want  []string
}{
	"healthy":   {func(*smallTree) {}, nil},
	"a standby": {func(s *smallTree) { s.spines[0].Ports[0].RunManager(mad.Standby) }, nil},
	"all links below what they advertise": {func(s *smallTree) {
		s.eachLinkedPort(func(p *fabrictest.Port) { p.SupportedWidths |= mad.Width12; p.Train(mad.Width4, mad.SDR) })
	}, nil},
	"an older adapter": {func(s *smallTree) {
		s.hosts[1].Ports[1].SupportedSpeeds = fabrictest.Only(mad.EDR)
		s.hosts[1].Ports[1].Train(mad.Width4, mad.EDR)
	}, nil},
	"a split port": {func(s *smallTree) {
		s.leaves[0].Ports[2].SupportedWidths = mad.Width1 | mad.Width2
		s.leaves[0].Ports[2].Train(mad.Width2, mad.HDR)
	}, nil},
	"the traces of restarts": {func(s *smallTree) {
		s.leaves[1].Ports[1].Counters = mad.PortCounters{mad.LinkDowned: 30, mad.SymbolErrors: 4, mad.XmitDiscards: 900, mad.RcvSwitchRelayErrors: 1 << 20}
	}, nil},
	"counters that are cleared meanwhile": {func(s *smallTree) {
		s.hosts[2].Ports[1].Counters[mad.SymbolErrors] = 500
		s.atEachReading(2, func(c *mad.PortCounters) { *c = mad.PortCounters{} })
	}, nil},
	"congestion": {func(s *smallTree) { s.atEachReading(2, func(c *mad.PortCounters) { c[mad.XmitWait] += 1000 }) }, nil},

	"narrow": {func(s *smallTree) { s.leaves[1].Ports[3].Train(mad.Width2, mad.HDR) }, []string{"link-narrow leaf1/3"}},
	"narrow, and the only one of its kind": {func(s *smallTree) {
		s.hosts[1].Ports[1].SupportedSpeeds = fabrictest.Only(mad.EDR)
		s.hosts[1].Ports[1].Train(mad.Width1, mad.EDR)
	}, []string{"link-narrow host1/1"}},
	"slow":     {func(s *smallTree) { s.hosts[4].Ports[1].Train(mad.Width4, mad.FDR) }, []string{"link-slow host4/1"}},
	"inactive": {func(s *smallTree) { s.hosts[3].Ports[1].State = mad.Init }, []string{"link-inactive host3/1"}},
	"errors":   {func(s *smallTree) { s.spines[1].Ports[2].Counters[mad.SymbolErrors] = 77 }, []string{"link-errors spine1/2"}},
	"rising errors": {func(s *smallTree) {
		s.atEachReading(5, func(c *mad.PortCounters) { c[mad.RcvErrors] += 50 })
	}, []string{"link-errors-rising host5/1"}},
	"saturated": {
		func(s *smallTree) { s.leaves[0].Ports[1].Counters[mad.LinkIntegrityErrors] = 99 }, []string{"link-counter-saturated leaf0/1"},
	},
	"no manager ever": {func(s *smallTree) {
		s.eachLinkedPort(func(p *fabrictest.Port) { p.State, p.LID, p.Capabilities = mad.Init, 0, p.Capabilities&^mad.IsSM })
	}, []string{"subnet-no-master host0/1"}},
	"only a standby": {func(s *smallTree) {
		s.hosts[0].Ports[1].Capabilities &^= mad.IsSM
		s.hosts[3].Ports[1].RunManager(mad.Standby)
	}, []string{"subnet-no-master host0/1", "subnet-no-master host3/1"}},
	"two masters": {
		func(s *smallTree) { s.spines[1].Ports[0].RunManager(mad.Master) }, []string{"subnet-two-masters host0/1", "subnet-two-masters spine1/0"},
	},
	"a hung manager": {func(s *smallTree) { s.silence(s.hosts[0], mad.AttrSMInfo) }, []string{"subnet-incomplete host0/1"}},
	"the master is out of reach": {func(s *smallTree) {
		s.hosts[0].Ports[1].Capabilities &^= mad.IsSM
		s.hosts[5].Ports[1].RunManager(mad.Master)
		s.silence(s.hosts[5], mad.AttrNodeInfo)
	}, []string{"subnet-incomplete leaf2/2"}},
	"a switch withholds its counters": {
		func(s *smallTree) { s.silence(s.spines[0], mad.AttrPortCounters) }, []string{"subnet-incomplete spine0/0"},
	},
	"two adapters with a GUID":   {func(s *smallTree) { s.hosts[4].GUID = s.hosts[1].GUID }, []string{"subnet-duplicate-guid leaf2/1"}},
	"one with the walker's GUID": {func(s *smallTree) { s.hosts[4].GUID = s.hosts[0].GUID }, []string{"subnet-duplicate-guid leaf2/1"}},
	"an adapter with a switch's": {func(s *smallTree) { s.hosts[4].GUID = s.leaves[0].GUID }, []string{"subnet-duplicate-guid leaf2/1"}},
	"two switches with a GUID": {
		func(s *smallTree) { s.leaves[2].GUID = s.leaves[0].GUID }, []string{"subnet-duplicate-guid spine0/3", "subnet-duplicate-guid spine1/3"},
	},
	"a twin that is cabled at a spare port": {func(s *smallTree) {
		twin := s.Add(mad.Switch, "twin", 6)
		twin.GUID = s.leaves[0].GUID
		fabrictest.Join(s.spines[0].Ports[6], twin.Ports[6])
	}, []string{"subnet-duplicate-guid spine0/6"}},
	"two ports with a GUID": {
		func(s *smallTree) { s.hosts[4].Ports[1].GUID = s.hosts[1].Ports[1].GUID },
		[]string{"subnet-duplicate-guid host1/1", "subnet-duplicate-guid host4/1"},
	},
	"ranges of LIDs that overlap": {
		func(s *smallTree) { s.hosts[1].Ports[1].LMC = 3 }, []string{"subnet-duplicate-lid host1/1", "subnet-duplicate-lid host2/1"},
	},
}

func TestCheckSubnets(t *testing.T) {
	for name, test := range subnetCases {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(5) {
				tree := newSmallTree(seed)
				test.plant(tree)
				findings := Check(&Snapshot{Subnets: []Subnet{tree.walk(t)}})
				var got []string
				for _, finding := range findings {
					for _, place := range finding.Places {
						got = append(got, fmt.Sprintf("%s %s/%d", finding.ID, place.Host, place.Port))
					}
				}
				if !slices.Equal(got, test.want) {
					t.Fatalf("found %q, want %q:\n%+v", got, test.want, findings)
				}
			}
		})
	}
}

func TestSubnetRulesAreTestedAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../docs/fabric.md")
	if err != nil {
		t.Fatal(err)
	}
	tested := map[string]bool{}
	for _, test := range subnetCases {
		for _, place := range test.want {
			tested[strings.Fields(place)[0]] = true
		}
	}
	for _, rule := range subnetRules {
		if row := fmt.Sprintf("| `%s` | %s |", rule.ID, rule.Severity); !tested[rule.ID] || !strings.Contains(string(manual), row) {
			t.Errorf("%s has no case here, or no row in the manual", rule.ID)
		}
	}
}
