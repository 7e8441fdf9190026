package diag

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

// A member is a host, with what its agent has said so far.
type member struct {
	Host
	agent *agentapi.Agent
	hello *agentapi.Hello
}

// Survey asks every agent for its inventory, has other hosts try the addresses that each advertises, and
// walks the InfiniBand subnets: from this host if it can, and otherwise from one agent of each.
// The walks together take at most a minute, or 20 timeouts if that is longer. An agent that is listed
// under several names appears under the first, and the others are in [Snapshot.Aliases].
// Give the result, which belongs to the caller, to [Check]. The only error is that of the context.
func (c *Cluster) Survey(ctx context.Context) (*Snapshot, error) {
	snapshot := &Snapshot{SchemaVersion: SchemaVersion, Time: time.Now()}
	members, aliases := c.greet(ctx, c.inspect)
	snapshot.Aliases = aliases

	var walk sync.WaitGroup
	walk.Go(func() {
		snapshot.Subnets, snapshot.Unwalked = surveySubnets(ctx, members, walkOwnSubnets, agentapi.WalkBudget(c.timeout))
	})
	c.tryAddresses(ctx, members)
	walk.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, m := range members {
		snapshot.Hosts = append(snapshot.Hosts, m.Host)
	}
	return snapshot, nil
}

// greet gets every agent's hello, and then does what else fits in the same timeout. It sets aside an
// agent's second name, which would have duplicate GUIDs, and be probed against itself.
func (c *Cluster) greet(ctx context.Context, then func(context.Context, *member) error) (members []*member, aliases []Alias) {
	all := make([]*member, len(c.names))
	for i, name := range c.names {
		all[i] = &member{Host: Host{Name: name}, agent: c.agents[i]}
	}
	callEach(ctx, len(all), c.timeout, func(ctx context.Context, i int) {
		var err error
		if all[i].hello, err = agentapi.Get[agentapi.Hello](ctx, all[i].agent, agentapi.HelloPath); err == nil {
			err = then(ctx, all[i])
		}
		all[i].Failure = c.failure(err)
	})

	names := map[string]string{} // by instance
	for _, m := range all {
		if m.hello != nil && m.hello.Instance != "" {
			if first, seen := names[m.hello.Instance]; seen {
				aliases = append(aliases, Alias{Name: m.Name, SameAs: first})
				continue
			}
			names[m.hello.Instance] = m.Name
		}
		members = append(members, m)
	}
	return members, aliases
}

func (c *Cluster) inspect(ctx context.Context, m *member) error {
	interval := min(c.timeout/6, time.Second) // between the readings that show rising counters
	inventory, err := agentapi.Get[Inventory](ctx, m.agent, fmt.Sprintf("%s?interval_ms=%d", agentapi.InventoryPath, interval.Milliseconds()))
	if err != nil {
		return err
	}
	if err := checkAgentSchema(inventory.SchemaVersion); err != nil {
		return err
	}
	m.Inventory = inventory
	return nil
}
