package diag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// The bounds on the walks that agents make for one survey.
const (
	agentWalkTimeout = time.Minute
	maxAgentWalks    = 32
	maxFruitless     = 3
)

// surveySubnets walks the subnets that the members are in, each from one host, since a walk loads
// every switch. It also says what it couldn't walk.
func surveySubnets(ctx context.Context, members []*member) (subnets []Subnet, unwalked string) {
	atlas := subnetAtlas{nodes: map[GUID]bool{}}
	local, _ := Discover(ctx, DiscoverOptions{}) // what this host can't do is left to the agents
	atlas.add(local)

	why, walks, fruitless := "no walk reached it", 0, 0
	for _, m := range members {
		if !atlas.lacks(m) || walks == maxAgentWalks || fruitless == maxFruitless {
			continue
		}
		found, err := m.walk(ctx)
		if walks++; !atlas.add(found) {
			fruitless++
		}
		if err != nil {
			why = fmt.Sprintf("%s couldn't walk it: %.500s", m.Name, err)
		}
	}
	if i := slices.IndexFunc(members, atlas.lacks); i >= 0 {
		unwalked = fmt.Sprintf("the InfiniBand subnet of %s wasn't checked: %s", members[i].Name, why)
	}
	return atlas.subnets, unwalked
}

func (m *member) walk(ctx context.Context) ([]Subnet, error) {
	ctx, cancel := context.WithTimeout(ctx, agentWalkTimeout)
	defer cancel()
	subnets, err := agentapi.Get[[]Subnet](ctx, m.agent, agentapi.SubnetsPath)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("no answer within %v", agentWalkTimeout)
	}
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
	subnets []Subnet
	nodes   map[GUID]bool
}

// add keeps the subnets that have a new node, and reports whether there were any.
func (a *subnetAtlas) add(subnets []Subnet) bool {
	had := len(a.subnets)
	for _, subnet := range subnets {
		known := len(a.nodes)
		for _, node := range subnet.Nodes {
			a.nodes[node.GUID] = true
		}
		if len(a.nodes) > known {
			a.subnets = append(a.subnets, subnet)
		}
	}
	return len(a.subnets) > had
}

// lacks reports whether a host has an InfiniBand link to a subnet that isn't there.
func (a *subnetAtlas) lacks(m *member) bool {
	return m.Node != nil && slices.ContainsFunc(m.Node.Adapters, func(adapter Adapter) bool {
		return !a.nodes[adapter.GUID] && slices.ContainsFunc(adapter.Ports, func(port Port) bool {
			return port.LinkLayer == "infiniband" && port.PhysicalState == "link-up"
		})
	})
}
