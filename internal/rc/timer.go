package rc

import "time"

// A timer runs for whole periods, and no acknowledgement restarts it. If one has shown progress by the
// time that it expires, the next period is shorter, and otherwise longer.
type timer struct {
	period, deadline time.Duration // the deadline is zero while it is stopped
	progress, fixed  bool

	roundTrip, deviation time.Duration // smoothed; zero until measured
	// A packet that was sent twice can't be timed. So once a period has proved too short the longer one
	// has to stay until there is a measurement, or a round trip that has grown would never be learnt.
	unsure bool
	// The latest run of expiries without progress began with the period base, and its last was at expired.
	base, expired time.Duration
	chance        uint32
}

const (
	// customaryTimeout is InfiniBand's timeout 14.
	customaryTimeout = 4096 << 14 * time.Nanosecond

	// minPeriod is about what a peer loses to its scheduler without being at fault.
	minPeriod = 250 * time.Microsecond
	// firstPeriod may be far too short, since an expiry costs only two packets.
	firstPeriod = 2 * time.Millisecond
	maxPeriod   = time.Second
	// A measurement leaves the period at most measuredRange times its lower bound. Without that, losses
	// would drive it up: each has one expiry with progress, and at least one without. Silence can
	// then take it up to silentRange times that bound.
	measuredRange, silentRange = 2, 1024
	// Beyond doublingRange times its value at the start of a silence the period grows slowly, so that
	// a peer behind a crowded queue gets many more tries than with a fixed one before it is given up.
	doublingRange = 16
)

func (t *timer) init(period time.Duration, fixed bool) {
	t.period, t.fixed, t.unsure = period, fixed, true
}

func (t *timer) start(from time.Duration) {
	if t.deadline == 0 {
		t.deadline, t.progress = from+t.period, false
	}
}

// stagger delays the deadline by up to a quarter of the period. Senders that have lost their packets
// together would otherwise try again together, and the same ones would lose each time.
func (t *timer) stagger() {
	if t.chance = t.chance*747796405 + 2891336453; !t.fixed {
		t.deadline += t.period / 1024 * time.Duration(t.chance>>24)
	}
}

func (t *timer) least() time.Duration {
	return max(2*t.roundTrip, t.roundTrip+4*t.deviation, minPeriod)
}

// expire stops the timer, and adapts its period.
func (t *timer) expire(now time.Duration) {
	switch t.deadline = 0; {
	case t.fixed:
	case !t.progress:
		if t.expired = now; t.base == 0 {
			t.base = t.period
		}
		most := maxPeriod
		if t.roundTrip != 0 {
			most = min(most, silentRange*t.least())
		}
		longer := 2 * t.period
		if t.period >= doublingRange*t.base {
			longer = t.period + t.period/8
		}
		t.period, t.unsure = max(min(longer, most), t.period), true
	case !t.unsure:
		t.period = max(t.period/2, t.least())
	}
}

// hear notes progress. If that comes about a round trip after an expiry, the silence was most likely loss
// and not delay, and of all its doublings one is enough.
func (t *timer) hear(now time.Duration) {
	if t.base != 0 && now-t.expired <= 2*t.roundTrip+4*t.deviation {
		t.period = min(t.period, 2*t.base)
		t.deadline = min(t.deadline, now+t.period)
	}
	t.progress, t.base = true, 0
}

// measure takes a round trip that has just ended, as RFC 6298 does.
func (t *timer) measure(now, sample time.Duration) {
	if t.fixed {
		return
	}
	if sample = max(sample, 1); t.roundTrip == 0 {
		t.roundTrip, t.deviation = sample, sample/2
	} else {
		t.deviation += ((t.roundTrip - sample).Abs() - t.deviation) / 4
		t.roundTrip += (sample - t.roundTrip) / 8
	}
	least := t.least()
	t.period, t.unsure = max(min(t.period, measuredRange*least), least), false
	t.deadline = min(t.deadline, now+t.period)
}
