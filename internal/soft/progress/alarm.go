package progress

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// Now returns the time for a state machine: monotonic, and positive.
func Now() time.Duration { return sys.Elapsed() + time.Second }

// An Alarm signals a link that has no socket. Pollers need none: they look at the clock. It belongs to
// the link's owner.
type Alarm struct {
	timer *time.Timer
	at    atomic.Int64 // zero unless it is set; the timer clears it
}

// Init prepares an alarm, which the caller must stop.
func (a *Alarm) Init(link *Link) {
	a.timer = time.AfterFunc(math.MaxInt64, func() {
		a.at.Store(0)
		link.Signal()
	})
}

// Set makes the alarm ring by a deadline, as Now counts, unless that is zero.
func (a *Alarm) Set(deadline time.Duration) {
	if at := time.Duration(a.at.Load()); deadline != 0 && (at == 0 || deadline < at) {
		a.at.Store(int64(deadline))
		a.timer.Reset(deadline - Now())
	}
}

// Stop keeps the alarm from ringing, unless it has begun to.
func (a *Alarm) Stop() { a.timer.Stop() }
