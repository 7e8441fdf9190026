package datcm

import (
	"maps"
	"sync"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
)

// stems has DAT's names for the kinds of message.
var stems = map[wire.Kind]string{
	wire.Request: "req", wire.Wait: "mra", wire.Reply: "rep", wire.Ready: "rtu",
	wire.Reject: "user_rej", wire.Refuse: "err_rej", wire.Disconnect: "dreq", wire.Disconnected: "drep",
}

// counters has DAT's counters, by name. One that isn't there is zero.
type counters struct {
	mu     sync.Mutex
	values map[string]uint64
}

func newCounters() *counters { return &counters{values: make(map[string]uint64)} }

func (c *counters) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values[name]++
}

func (c *counters) sent(kind wire.Kind) { c.add("cm_" + stems[kind] + "_tx") }

func (c *counters) received(kind wire.Kind) { c.add("cm_" + stems[kind] + "_rx") }

func (c *counters) snapshot() map[string]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.values)
}
