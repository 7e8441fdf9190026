//go:build linux

package roce

import (
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/rc"
)

// counters counts what is unusual. It is safe for concurrent use.
type counters struct {
	malformed, badCRC, misaddressed, overflow, sendErrors atomic.Uint64
	transport                                             rc.Totals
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
	return d.WithDatagramDrops(c.transport.Sum().Report(map[string]uint64{
		"dropped_malformed":    c.malformed.Load(),
		"dropped_bad_crc":      c.badCRC.Load(),
		"dropped_misaddressed": c.misaddressed.Load(),
		"dropped_no_room":      overflow,
		"send_errors":          c.sendErrors.Load(),
	}))
}
