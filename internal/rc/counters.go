package rc

import "sync"

// Counters says what a connection has met. It is a plain value.
type Counters struct {
	// Retransmitted counts the requests sent again, and Timeouts the expiries that found no progress.
	Retransmitted, Timeouts uint64
	// Duplicates and OutOfSequence count the peer's requests that came again, or too early.
	Duplicates, OutOfSequence uint64
	// Stale counts responses that were of no use, and packets of another service.
	Stale uint64
	// NotReady counts the times that the peer had no receive, and Congested its notifications.
	NotReady, Congested uint64
}

var counterNames = [...]string{
	"retransmitted", "timeouts", "duplicate_requests", "out_of_sequence", "stale_responses", "receiver_not_ready", "congestion_notifications",
}

func (c *Counters) fields() [len(counterNames)]*uint64 {
	return [...]*uint64{&c.Retransmitted, &c.Timeouts, &c.Duplicates, &c.OutOfSequence, &c.Stale, &c.NotReady, &c.Congested}
}

// Add adds others to the counters.
func (c *Counters) Add(others *Counters) { c.addChange(others, &Counters{}) }

func (c *Counters) addChange(now, before *Counters) {
	plus, minus := now.fields(), before.fields()
	for i, field := range c.fields() {
		*field += *plus[i] - *minus[i]
	}
}

// Report enters the counters in a device's, and returns those.
func (c Counters) Report(into map[string]uint64) map[string]uint64 {
	for i, field := range c.fields() {
		into[counterNames[i]] = *field
	}
	return into
}

// Totals sums the counters of many connections. It is safe for concurrent use.
type Totals struct {
	mu  sync.Mutex
	sum Counters
}

// Follow adds the change in a connection's counters, and brings seen up to date.
func (t *Totals) Follow(now, seen *Counters) {
	if *now != *seen {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sum.addChange(now, seen)
		*seen = *now
	}
}

// Sum returns the totals.
func (t *Totals) Sum() Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sum
}
