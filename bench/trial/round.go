package main

import (
	"slices"
	"time"
)

// A side is one process's part in a workload.
type side interface {
	// prepare fills the sources with the round's filling, and spoils the destinations.
	prepare(round)
	// play returns, at the initiator, once the last byte has arrived.
	play(round) (tally, error)
	// verify checks the destinations.
	verify(round) error
}

// A round is one stretch of a workload.
type round struct {
	filling  filling
	duration time.Duration
}

// rounds returns a warm-up, and the round that counts.
func (s spec) rounds() []round {
	warmUp := s.duration / 4
	if s.op == "object" {
		warmUp = s.duration // the heap takes several values to reach its size
	}
	return []round{{1, warmUp}, {2, s.duration}}
}

// A tally is what one side saw of a round.
type tally struct {
	count   int             // of messages or round trips
	elapsed time.Duration   // at the initiator, for a rate
	trips   []time.Duration // at the initiator, for a latency
}

// A result has the fields of darter bench --json that apply.
type result struct {
	Latency  float64 `json:"latency_us,omitzero"`
	Rate     float64 `json:"msgs_per_s,omitzero"`
	Verified bool    `json:"verified"`
}

func (t tally) result() result {
	if len(t.trips) == 0 {
		return result{Rate: float64(t.count) / t.elapsed.Seconds()}
	}
	slices.Sort(t.trips)
	return result{Latency: float64(t.trips[len(t.trips)/2]) / 2 / float64(time.Microsecond)}
}
