package diag

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

func advertiser(name, listen string, addresses ...string) *member {
	m := &member{Host: Host{Name: name, Inventory: new(Inventory)}, hello: &agentapi.Hello{Listen: netip.MustParseAddrPort(listen)}}
	for _, address := range addresses {
		m.Inventory.Addresses = append(m.Inventory.Addresses, netip.MustParseAddr(address))
	}
	return m
}

func TestWitnessesAreFewAndNear(t *testing.T) {
	var members []*member
	for i := range 1000 {
		addresses := []string{fmt.Sprintf("10.1.%d.%d", i/256, i%256)}
		if i%400 == 0 { // three storage servers, far apart in the list
			addresses = append(addresses, fmt.Sprintf("10.2.0.%d", i/400))
		}
		members = append(members, advertiser(fmt.Sprint(i), "[::]:7473", addresses...))
	}
	duties := map[*member]int{}
	for _, c := range callWitnesses(members) {
		sharesNetwork := func(s *statement) bool { return len(s.witness.Inventory.Addresses) == 2 }
		if len(c.statements) != witnessesPerAddress || c.address.As4()[1] == 2 && !slices.ContainsFunc(c.statements, sharesNetwork) {
			t.Errorf("%v has %d witnesses, or none on its network", c.address, len(c.statements))
		}
		for _, s := range c.statements {
			if duties[s.witness]++; s.witness == c.owner || duties[s.witness] > 4*witnessesPerAddress {
				t.Fatalf("%s is its own witness, or has too much to do", s.witness.Name)
			}
		}
	}
}

func TestAgentsOfOneHostAreNoWitnesses(t *testing.T) {
	for _, c := range callWitnesses([]*member{
		advertiser("a", "[::]:1", "10.0.0.1", "10.0.1.1"),
		advertiser("b", "[::]:2", "10.0.0.1", "10.0.1.1"),
		advertiser("tunnelled", "127.0.0.1:3", "10.0.0.2"),
		{Host: Host{Name: "down"}},
	}) {
		if len(c.statements) > 0 {
			t.Errorf("%s is to try %v", c.statements[0].witness.Name, c.address)
		}
	}
}

func TestVerdictOnAnAddress(t *testing.T) {
	reached, silent, refused := &agentapi.ReachResult{}, &agentapi.ReachResult{Error: "timeout"}, &agentapi.ReachResult{Refused: true, Error: "refused"}
	for i, c := range []struct {
		listen    string
		results   []*agentapi.ReachResult
		unreached bool
	}{
		{"[::]:7473", []*agentapi.ReachResult{silent, silent, reached}, false},
		{"[::]:7473", []*agentapi.ReachResult{silent, nil, silent}, true},
		{"[::]:7473", []*agentapi.ReachResult{nil, nil}, false},
		{"[::]:7473", []*agentapi.ReachResult{refused}, true},
		{"10.0.0.1:7473", []*agentapi.ReachResult{refused}, true},
		{"10.9.0.1:7473", []*agentapi.ReachResult{refused}, false},
		{"10.9.0.1:7473", []*agentapi.ReachResult{silent}, true},
	} {
		claim := &claim{owner: advertiser("owner", c.listen), address: netip.MustParseAddr("10.0.0.1")}
		for _, result := range c.results {
			claim.statements = append(claim.statements, &statement{witness: new(member), result: result})
		}
		if got, unreached := claim.verdict(); unreached != c.unreached {
			t.Errorf("case %d: got %t, %+v", i, unreached, got)
		}
	}
}
