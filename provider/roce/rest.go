//go:build linux

package roce

import (
	"time"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
)

// This file is what a tenant needs when nobody polls it.

const (
	// stuckAfter is how long a full socket is tried again at once, and then the time between two tries.
	stuckAfter = time.Millisecond
	// Buffers of more than keptBuffers bytes in all are given up after idleAfter.
	keptBuffers = 16 << 10
	idleAfter   = time.Second
)

// settle is the common part of Rest, for a tenant that was last active at that time, and may have more to
// send. It reports whether the tenant is idle.
func settle(box *mailbox, out *outbox, alarm *progress.Alarm, active time.Duration, sending bool) bool {
	if !out.port.office.Rest(&box.Box) || box.fault.Load() != nil {
		return false
	}
	if !out.empty() {
		now := progress.Now()
		alarm.Set(now + stuckAfter)
		return now-out.stuckAt >= stuckAfter
	}
	if !sending && cap(out.bytes)+box.Peak() > keptBuffers {
		if progress.Now() < active+idleAfter {
			alarm.Set(active + idleAfter)
		} else {
			out.bytes = nil
			box.Trim()
		}
	}
	return !sending
}

// foresee is the common part of Foresee.
func foresee(signs *sys.Signs, box *mailbox, out *outbox, sending bool) {
	signs.Busy = signs.Busy || sending || !out.empty()
	box.Foresee(signs)
	signs.Await(out.port.socket.Socket(), sys.Readable)
}
