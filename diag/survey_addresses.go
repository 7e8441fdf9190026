package diag

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

const (
	witnessesPerAddress = 3
	maxTriedAddresses   = 16 // of a host
	witnessSearch       = 32 // addresses on either side
)

// A claim is an address that a host advertises, and what its witnesses make of it.
type claim struct {
	owner      *member
	address    netip.Addr
	statements []*statement
}

// A statement is one witness's attempt to connect.
type statement struct {
	claim   *claim
	witness *member
	result  *agentapi.ReachResult // nil if its agent didn't say
}

// tryAddresses fills in Unreached: the addresses to which none of their witnesses can connect.
func (c *Cluster) tryAddresses(ctx context.Context, members []*member) {
	claims := callWitnesses(members)
	duties := map[*member][]*statement{}
	for _, claim := range claims {
		for _, s := range claim.statements {
			if len(duties[s.witness]) < agentapi.MaxTargets {
				duties[s.witness] = append(duties[s.witness], s)
			}
		}
	}
	// By default this is enough for TCP to repeat a lost first packet, which takes it a second.
	patience := c.timeout * 2 / 5
	callEach(ctx, len(members), c.timeout, func(ctx context.Context, i int) {
		if len(duties[members[i]]) > 0 {
			members[i].testify(ctx, duties[members[i]], patience)
		}
	})
	for _, claim := range claims {
		if unreached, ok := claim.verdict(); ok {
			claim.owner.Unreached = append(claim.owner.Unreached, unreached)
		}
	}
}

// callWitnesses gives each address a few other hosts. They are those with the nearest addresses,
// so a network that only some hosts are on is tried from within.
func callWitnesses(members []*member) []*claim {
	var claims []*claim
	owners := map[netip.Addr][]*member{}
	for _, m := range members {
		for _, address := range m.advertised() {
			claims = append(claims, &claim{owner: m, address: address})
			owners[address] = append(owners[address], m)
		}
	}
	sorted := slices.SortedFunc(maps.Keys(owners), netip.Addr.Compare)
	for _, c := range claims {
		place, _ := slices.BinarySearchFunc(sorted, c.address, netip.Addr.Compare)
		for distance := 1; distance <= witnessSearch; distance++ {
			for _, near := range [...]int{place + distance, place - distance} {
				if near >= 0 && near < len(sorted) && sorted[near].Is4() == c.address.Is4() {
					c.consider(owners[sorted[near]][0])
				}
			}
		}
	}
	return claims
}

// consider takes a host as a witness, unless it would only reach itself.
func (c *claim) consider(m *member) {
	if len(c.statements) < witnessesPerAddress && !slices.Contains(m.advertised(), c.address) &&
		!slices.ContainsFunc(c.statements, func(s *statement) bool { return s.witness == m }) {
		c.statements = append(c.statements, &statement{claim: c, witness: m})
	}
}

// advertised returns the addresses to try. An agent on loopback has none, since it is there for its own host.
func (m *member) advertised() []netip.Addr {
	if m.Inventory == nil || m.hello.Listen.Addr().IsLoopback() {
		return nil
	}
	return m.Inventory.Addresses[:min(len(m.Inventory.Addresses), maxTriedAddresses)]
}

// testify fills in the statements. A witness whose agent fails says nothing against anyone.
func (m *member) testify(ctx context.Context, statements []*statement, patience time.Duration) {
	request := agentapi.ReachRequest{TimeoutMillis: max(patience.Milliseconds(), 1)}
	for _, s := range statements {
		request.Targets = append(request.Targets, netip.AddrPortFrom(s.claim.address, s.claim.owner.hello.Listen.Port()))
	}
	reply, err := agentapi.Post[agentapi.ReachReply](ctx, m.agent, agentapi.ReachPath, request)
	if err != nil || len(reply.Results) != len(statements) {
		return
	}
	for i, s := range statements {
		s.result = &reply.Results[i]
	}
}

func (c *claim) verdict() (Unreached, bool) {
	// Where the agent doesn't listen, a refusal is the best that the address can do.
	listen := c.owner.hello.Listen.Addr()
	listens := listen.IsUnspecified() || listen == c.address

	unreached := Unreached{Address: c.address}
	for _, s := range c.statements {
		switch {
		case s.result == nil:
			continue
		case s.result.Error == "", s.result.Refused && !listens:
			return Unreached{}, false
		case unreached.From == nil:
			unreached.Reason = fmt.Sprintf("%.300s", s.result.Error)
		}
		unreached.From = append(unreached.From, s.witness.Name)
	}
	return unreached, unreached.From != nil
}
