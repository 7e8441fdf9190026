package main

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// The workload pingpong is the same calls on two interfaces: a signalled send from allocated memory, a new receive, and a wait on
// the one queue that has the completions of both. An empty message closes a round.
const (
	postedReceives = 16
	tripsPerClock  = 16 // so that the clock's own time doesn't water down the ratio
)

var localhost = netip.MustParseAddrPort(loopback).Addr()

// A paddle is one end of a connection, with postedReceives posted for the second half of its memory.
type paddle interface {
	// hit sends the first n bytes of the memory, and then posts a receive.
	hit(n int) error
	// await returns the length of the next message.
	await() (int, error)
}

type pingpong struct {
	spec
	paddle
	memory []byte
}

func (p pingpong) prepare(r round) {
	r.filling.fill(p.memory[:p.size])
	clear(p.memory[p.size:])
}

func (p pingpong) verify(r round) error { return r.filling.check(p.memory[p.size:]) }

func (p pingpong) play(r round) (tally, error) {
	if p.respond {
		return p.answer()
	}
	t, start := tally{trips: make([]time.Duration, 0, maxTrips/tripsPerClock)}, time.Now()
	for last := time.Duration(0); last < r.duration && t.count < maxTrips; t.count += tripsPerClock {
		for range tripsPerClock {
			if err := p.trip(p.size); err != nil {
				return tally{}, err
			}
		}
		now := time.Since(start)
		t.trips, last = append(t.trips, (now-last)/tripsPerClock), now
	}
	return t, p.trip(0)
}

func (p pingpong) trip(n int) error {
	if err := p.hit(n); err != nil {
		return err
	}
	got, err := p.await()
	if err == nil && got != n {
		err = fmt.Errorf("%w: %d bytes went, and %d came back", errMismatch, n, got)
	}
	return err
}

func (p pingpong) answer() (tally, error) {
	for count := 0; ; count++ {
		n, err := p.await()
		if err == nil {
			err = p.hit(n)
		}
		if err != nil || n == 0 {
			return tally{count: count}, err
		}
	}
}

func openDevice(s spec) (*verbs.Device, error) {
	switch s.transport {
	case "shm":
		return shm.Open(shm.Options{})
	case "iwarp":
		return iwarp.Open(iwarp.Options{})
	}
	return roce.Open(roce.Options{Addr: localhost})
}
