package rc

import "time"

// A timer runs for whole periods, and no acknowledgement restarts it. If one has shown progress by the
// time that it expires, the next period is shorter, and otherwise longer.
type timer struct {
	period, deadline time.Duration // the deadline is zero while it is stopped
	progress, fixed  bool

	roundTrip, deviation time.Duration // smoothed; zero until measured
}

const (
	// minPeriod is about what a peer loses to its scheduler without being at fault.
	minPeriod = 250 * time.Microsecond
	maxPeriod = time.Second
	// periodRange is how far above its lower bound the period may go.
	periodRange = 1024
)

func (t *timer) init(period time.Duration, fixed bool) { t.period, t.fixed = period, fixed }

func (t *timer) start(now time.Duration) {
	if t.deadline == 0 {
		t.deadline, t.progress = now+t.period, false
	}
}

// expire stops the timer, and adapts its period.
func (t *timer) expire() {
	if t.deadline = 0; t.progress {
		t.adopt(t.period / 2)
	} else {
		t.adopt(t.period * 2)
	}
}

// measure takes the round trip of a packet that was sent only once, as RFC 6298 does.
func (t *timer) measure(sample time.Duration) {
	if sample = max(sample, 1); t.roundTrip == 0 {
		t.roundTrip, t.deviation = sample, sample/2
	} else {
		t.deviation += ((t.roundTrip - sample).Abs() - t.deviation) / 4
		t.roundTrip += (sample - t.roundTrip) / 8
	}
	t.adopt(t.period)
}

func (t *timer) adopt(period time.Duration) {
	switch least := max(2*t.roundTrip, t.roundTrip+4*t.deviation, minPeriod); {
	case t.fixed:
	case t.roundTrip == 0: // nothing is known that would allow a shorter one
		t.period = max(min(period, maxPeriod), t.period)
	default:
		t.period = max(min(period, periodRange*least, maxPeriod), least)
	}
}
