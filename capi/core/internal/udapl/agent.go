//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/soft/progress"
)

// agentPatience bounds the wait for an agent, which may itself be waiting for a lock of the caller's.
const agentPatience = time.Second

// agentCalls counts the calls of agents that are under way.
type agentCalls struct{ atomic.Int32 }

// await waits for them, so that the program can free what they use. An agent waits for none.
func (c *agentCalls) await() {
	if c.Load() == 0 || C.udapl_in_agent() {
		return
	}
	for tries, start := 0, time.Now(); c.Load() > 0 && time.Since(start) < agentPatience; tries++ {
		progress.Backoff(tries)
	}
}

func (n *notifier) setAgent(agent C.DAT_OS_WAIT_PROXY_AGENT) error {
	n.mu.Lock()
	if agent != n.agent {
		defer n.agents.await()
	}
	defer n.mu.Unlock()
	if n.agent = agent; agent.proxy_agent_func == nil {
		return n.cno.SetAgent(nil)
	}
	return n.cno.SetAgent(func(evd *dat.EVD) { n.call(agent, evd) })
}

// call runs in a goroutine of its own, and so perhaps after the agent has been withdrawn.
func (n *notifier) call(agent C.DAT_OS_WAIT_PROXY_AGENT, evd *dat.EVD) {
	n.agents.Add(1)
	n.owner.agents.Add(1)
	defer n.owner.agents.Add(-1)
	defer n.agents.Add(-1)
	n.mu.Lock()
	current := n.agent == agent
	if n.mu.Unlock(); current {
		C.udapl_call_agent(agent, handleOf(evd))
	}
}
