package diag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// The bounds on the walks that agents make for one survey.
const (
	maxAgentWalks = 32
	maxFruitless  = 3
)

// errWalkStalled ends a walk that has had all the time that one gets.
var errWalkStalled = errors.New("the walk didn't end")

// A subnetWalk finds the subnets that one host is in.
type subnetWalk func(context.Context) ([]Subnet, error)

func walkOwnSubnets(ctx context.Context) ([]Subnet, error) { return Discover(ctx, DiscoverOptions{}) }

// surveySubnets walks the subnets that the members are in, each from one host, since a walk loads
// every switch. It ends within the budget, and says what it couldn't walk.
func surveySubnets(ctx context.Context, members []*member, walkHere subnetWalk, budget time.Duration) (subnets []Subnet, unwalked string) {
	ctx, cancel := context.WithTimeoutCause(ctx, budget, fmt.Errorf("the %v for all walks ran out", budget))
	defer cancel()
	patience := budget * 3 / 4 // so that after one that stalls, another host has time
	atlas := newSubnetAtlas()
	why, walks, fruitless := "no walk reached it", 0, 0

	// What this host can't do is left to the agents.
	local, err := walkWithin(ctx, patience, walkHere)
	if atlas.add(local); errors.Is(err, errWalkStalled) {
		why = fmt.Sprintf("this host couldn't walk it: %v", err)
	}
	for _, m := range members {
		if !atlas.lacks(m) || walks == maxAgentWalks || fruitless == maxFruitless || ctx.Err() != nil {
			continue
		}
		found, err := walkWithin(ctx, patience, m.walk)
		if walks++; !atlas.add(found) {
			fruitless++
		}
		if err != nil {
			why = fmt.Sprintf("%s couldn't walk it: %.500s", m.Name, err)
		}
		if errors.Is(err, errWalkStalled) {
			m.StalledWalk = err.Error()
		}
	}
	if i := slices.IndexFunc(members, atlas.lacks); i >= 0 {
		unwalked = fmt.Sprintf("the InfiniBand subnet of %s wasn't checked: %s", members[i].Name, why)
	}
	return atlas.subnets, unwalked
}

// walkWithin returns on time even if a driver holds the walk up.
func walkWithin(ctx context.Context, patience time.Duration, walk subnetWalk) ([]Subnet, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%w within %v", errWalkStalled, patience))
	defer cancel()
	var subnets []Subnet
	done := make(chan error, 1)
	go func() {
		var err error
		subnets, err = walk(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		return subnets, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (m *member) walk(ctx context.Context) ([]Subnet, error) {
	subnets, err := agentapi.Get[[]Subnet](ctx, m.agent, agentapi.SubnetsPath)
	if err != nil {
		return nil, err
	}
	for _, subnet := range *subnets {
		if err := checkAgentSchema(subnet.SchemaVersion); err != nil {
			return nil, err
		}
	}
	return *subnets, nil
}

// A subnetAtlas has the subnets that have been walked, each once.
type subnetAtlas struct {
	subnets      []Subnet
	nodes, ports map[GUID]bool
	duplicates   map[GUID]bool // nodes at which a walk stopped, without noting their ports
}

func newSubnetAtlas() *subnetAtlas {
	return &subnetAtlas{nodes: map[GUID]bool{}, ports: map[GUID]bool{}, duplicates: map[GUID]bool{}}
}

// add keeps the subnets that have a new node or port, and reports whether there were any.
func (a *subnetAtlas) add(subnets []Subnet) bool {
	had := len(a.subnets)
	for _, subnet := range subnets {
		known := len(a.nodes) + len(a.ports)
		for _, node := range subnet.Nodes {
			a.nodes[node.GUID] = true
			for _, port := range node.Ports {
				a.ports[port.GUID] = true
			}
		}
		for _, duplicate := range subnet.Duplicates {
			a.duplicates[duplicate.GUID] = true
		}
		if len(a.nodes)+len(a.ports) > known {
			a.subnets = append(a.subnets, subnet)
		}
	}
	return len(a.subnets) > had
}

// lacks reports whether a host has an InfiniBand link to a subnet that isn't there. A virtual
// function can't walk, and no walk finds it.
func (a *subnetAtlas) lacks(m *member) bool {
	return m.Inventory != nil && slices.ContainsFunc(m.Inventory.Adapters, func(adapter Adapter) bool {
		return !adapter.virtual() && slices.ContainsFunc(adapter.Ports, func(port Port) bool {
			return port.LinkLayer == layerInfiniBand && port.PhysicalState == "link-up" && !a.has(adapter.GUID, port.guid())
		})
	})
}

// has goes by the port, if its GUID is known, since an adapter's ports may be in different subnets.
func (a *subnetAtlas) has(node, port GUID) bool {
	if port == 0 {
		return a.nodes[node]
	}
	return a.ports[port] || a.duplicates[node]
}
