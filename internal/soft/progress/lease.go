package progress

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// Pollers hold a link on a lease, which they renew as they poll. The monitor's alarm
// is set for the first lease to end, and is postponed by the pollers themselves. So
// the background sleeps for as long as they poll, and takes over soon after.
const (
	leaseTerm = 2 * time.Millisecond
	// briefTerm is for a link that others sleep on, whose poller keeps coming back.
	briefTerm = 200 * time.Microsecond
	// Renewals aim at so many in a term, by adapting the number of polls between them.
	renewalsPerTerm = 16
	maxStride       = 1024
)

// A lease belongs to the owner of its link, unless noted.
type lease struct {
	polls, stride    int // until the next renewal, and between two
	term             time.Duration
	returns          int           // hand-backs for sleepers since the last brief term
	renewed, lastDue time.Duration // as sys.Elapsed counts
	ends             atomic.Int64  // as sys.Elapsed counts
	listed           bool          // among the monitor's claims, and guarded by its lock
	// trust remembers whether a lookout's leases pay, and needs no Owner. onTrust marks such a lease.
	trust   Habit
	onTrust bool
}

// polled counts a poll of a claimed link.
func (l *Link) polled() {
	if l.lease.polls--; l.lease.polls < 0 {
		l.renew()
	}
}

func (l *Link) renew() {
	s, now := &l.lease, sys.Elapsed()
	since, renewEvery := now-s.renewed, s.term/renewalsPerTerm
	s.renewed = now
	l.countPasses(s.stride + 1)
	if s.ends.Store(int64(now + s.term)); since < renewEvery {
		s.stride = min(2*s.stride+1, maxStride)
	} else {
		s.stride = int(time.Duration(s.stride) * renewEvery / since)
	}
	s.polls = s.stride
	l.monitor.postponeAlarm(now, s.term/2)
}

// claim takes the link from the background, unless a sleeper depends on that.
func (l *Link) claim() {
	if !l.Outlet.SendCQ.Awaited() && !l.Outlet.RecvCQ.Awaited() {
		l.seize()
	}
}

func (l *Link) seize() {
	l.mode.Store(claimed)
	l.engine.Rouse()
	m, now := l.monitor, sys.Elapsed()
	l.lease.polls, l.lease.stride, l.lease.term, l.lease.renewed = 1, 1, leaseTerm, now
	l.lease.ends.Store(int64(now + leaseTerm))

	m.mu.Lock()
	defer m.mu.Unlock()
	if !l.lease.listed {
		l.lease.listed, m.claims = true, append(m.claims, l)
	}
	if m.alarm.Load() == 0 {
		m.setAlarm(now)
	}
}

// endLease has the monitor take the link back now. It needs no Owner.
func (l *Link) endLease() { l.shortenLease(0) }

// shortenLease mostly takes no lock, and never looks at other leases. Thousands of links may call it
// at once, each with its Owner held, and the monitor waits for those.
func (l *Link) shortenLease(left time.Duration) {
	m, ends := l.monitor, sys.Elapsed()+left
	if l.lease.ends.Store(int64(ends)); m.ringsBy(ends) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if l.lease.listed && !m.ringsBy(ends) {
		m.alarm.Store(int64(ends))
		m.poller.SetAlarm(left)
	}
}

func (m *Monitor) ringsBy(deadline time.Duration) bool {
	alarm := time.Duration(m.alarm.Load())
	return alarm != 0 && alarm <= deadline
}

// postponeAlarm sets the alarm afresh if it is about to ring. It never waits: an early alarm costs only a review.
func (m *Monitor) postponeAlarm(now, within time.Duration) {
	if left := time.Duration(m.alarm.Load()) - now; left > 0 && left < within && m.mu.TryLock() {
		defer m.mu.Unlock()
		m.setAlarm(now)
	}
}

// setAlarm sets the alarm for the first lease to end. The caller holds m.mu.
func (m *Monitor) setAlarm(now time.Duration) {
	// Whoever shortens a lease that the loop has passed must find no alarm to rely on.
	previous := m.alarm.Swap(0)
	if len(m.claims) == 0 {
		return
	}
	var first int64 = math.MaxInt64
	for _, l := range m.claims {
		first = min(first, l.lease.ends.Load())
	}
	if m.alarm.Store(first); first != previous {
		m.poller.SetAlarm(time.Duration(first) - now)
	}
}

// HandBack ends every claim on the monitor's links, for a caller that is about to sleep
// until any of them has news.
func (m *Monitor) HandBack() {
	for i := math.MaxInt; i > 0; { // from the end, since a review moves the rest forward
		var l *Link
		m.mu.Lock()
		if i = min(i, len(m.claims)) - 1; i >= 0 {
			l = m.claims[i]
		}
		m.mu.Unlock()
		if l != nil && l.mode.Load() == claimed {
			l.HandBack()
		}
	}
}

// reviewClaims answers the alarm. The caller holds m.dispatching.
func (m *Monitor) reviewClaims() {
	now := sys.Elapsed()
	m.mu.Lock()
	kept := m.claims[:0]
	for _, l := range m.claims {
		if l.lease.listed = l.lease.ends.Load() > int64(now); l.lease.listed {
			kept = append(kept, l)
		} else {
			m.lapsed = append(m.lapsed, l)
		}
	}
	clear(m.claims[len(kept):])
	m.claims = kept
	m.alarm.Store(0)
	m.setAlarm(now)
	m.mu.Unlock()

	for _, l := range m.lapsed {
		l.lapse()
	}
	clear(m.lapsed)
	m.lapsed = m.lapsed[:0]
}
