package roce

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/rc"
)

// counters counts what is unusual. It is safe for concurrent use.
type counters struct {
	malformed, badCRC, misaddressed, overflow, sendErrors atomic.Uint64

	retransmitted, timeouts, duplicates, outOfSequence, stale, notReady, congested atomic.Uint64
}

// add accounts for the change in a connection's.
func (c *counters) add(now, before *rc.Counters) {
	c.retransmitted.Add(now.Retransmitted - before.Retransmitted)
	c.timeouts.Add(now.Timeouts - before.Timeouts)
	c.duplicates.Add(now.Duplicates - before.Duplicates)
	c.outOfSequence.Add(now.OutOfSequence - before.OutOfSequence)
	c.stale.Add(now.Stale - before.Stale)
	c.notReady.Add(now.NotReady - before.NotReady)
	c.congested.Add(now.Congested - before.Congested)
}

// Counters implements driver.Counting.
func (d *device) Counters() map[string]uint64 {
	c := &d.counters
	overflow := c.overflow.Load() + d.groups.drops()
	d.mu.Lock()
	if d.port != nil {
		overflow += uint64(d.port.socket.Drops())
	}
	d.mu.Unlock()
	return d.WithDatagramDrops(map[string]uint64{
		"dropped_malformed":        c.malformed.Load(),
		"dropped_bad_crc":          c.badCRC.Load(),
		"dropped_misaddressed":     c.misaddressed.Load(),
		"dropped_no_room":          overflow,
		"send_errors":              c.sendErrors.Load(),
		"retransmitted":            c.retransmitted.Load(),
		"timeouts":                 c.timeouts.Load(),
		"duplicate_requests":       c.duplicates.Load(),
		"out_of_sequence":          c.outOfSequence.Load(),
		"stale_responses":          c.stale.Load(),
		"receiver_not_ready":       c.notReady.Load(),
		"congestion_notifications": c.congested.Load(),
	})
}
