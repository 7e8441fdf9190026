package roce

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/soft/progress"
)

// This file is what a tenant needs when nobody polls it.

// An alarm signals a link. Pollers need none: they look at the clock. It belongs to the link's owner.
type alarm struct {
	timer *time.Timer
	at    atomic.Int64 // zero unless it is set; the timer clears it
}

func (a *alarm) init(link *progress.Link) {
	a.timer = time.AfterFunc(math.MaxInt64, func() {
		a.at.Store(0)
		link.Signal()
	})
}

// set makes the alarm ring by a deadline, unless that is zero.
func (a *alarm) set(deadline time.Duration) {
	if at := time.Duration(a.at.Load()); deadline != 0 && (at == 0 || deadline < at) {
		a.at.Store(int64(deadline))
		a.timer.Reset(deadline - clock())
	}
}

const (
	// stuckAfter is how long a full socket is tried again at once, and then the time between two tries.
	stuckAfter = time.Millisecond
	// Buffers of more than keptBuffers bytes in all are given up after idleAfter.
	keptBuffers = 16 << 10
	idleAfter   = time.Second
)

// settle is the common part of Rest, for a tenant that was last active at that time, and may have more to
// send. It reports whether the tenant is idle.
func settle(box *mailbox, out *outbox, alarm *alarm, active time.Duration, sending bool) bool {
	if !out.port.rest(box) {
		return false
	}
	if !out.empty() {
		now := clock()
		alarm.set(now + stuckAfter)
		return now-out.stuckAt >= stuckAfter
	}
	if !sending && cap(out.bytes)+box.peak > keptBuffers {
		if clock() < active+idleAfter {
			alarm.set(active + idleAfter)
		} else {
			out.bytes = nil
			box.trim()
		}
	}
	return !sending
}
