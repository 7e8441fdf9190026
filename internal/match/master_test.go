package match

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func exactly(from *Source, tag uint64) *Receive {
	return &Receive{Tag: tag, Mask: math.MaxUint64, From: from}
}

func TestCommonCaseNeedsNoMaster(t *testing.T) {
	m := NewMaster()
	d, from, noisy := newDomain(m, HeadSize), newSource(m), newSource(m)
	m.Arrive(&Message{From: noisy, Tag: 1})
	m.Post(d, exactly(nil, 1000)) // a domain's first receive makes it known

	m.mu.Lock()
	defer m.mu.Unlock()
	failed := make(chan *Receive, 1)
	go func() {
		defer close(failed)
		for range 3 * HeadSize {
			for _, r := range []*Receive{exactly(nil, 2), exactly(noisy, 2), exactly(from, 1), {From: from}} {
				for _, home := range []*Domain{d, from.Own} {
					sender := from
					if r.From != nil {
						sender = r.From
					}
					if home.private && r.From != from {
						continue
					}
					home.Hold()
					ok := home.TryPost(r) && home.Take(sender, r.Tag) == r
					if home.Release(); !ok {
						failed <- r
						return
					}
				}
			}
		}
	}()
	select {
	case r := <-failed:
		if r != nil {
			t.Fatalf("the receive %+v needs the master", r)
		}
	case <-time.After(20 * time.Second):
		t.Fatal("a head waits for the master's lock")
	}
}

// A receive and its message are let go at the same moment, and exactly one must find the other.
func TestReceiveCrossingItsMessage(t *testing.T) {
	const rounds = 20000
	m := NewMaster()
	d, from := newDomain(m, HeadSize), newSource(m)
	m.Post(d, exactly(nil, math.MaxUint64)) // keeps the head open
	var met, arrived atomic.Int64
	var failed atomic.Bool
	var sides sync.WaitGroup
	for _, side := range []func(uint64) bool{
		func(tag uint64) bool { found, _ := post(m, d, exactly(nil, tag)); return found != nil },
		func(tag uint64) bool { r, _ := m.Arrive(&Message{From: from, Tag: tag}); return r != nil },
	} {
		sides.Go(func() {
			for round := range int64(rounds) {
				for arrived.Add(1); arrived.Load() < 2*(round+1); {
					runtime.Gosched()
				}
				if met.Load() < round {
					failed.Store(true)
				}
				if side(uint64(round)) {
					met.Add(1)
				}
			}
		})
	}
	if sides.Wait(); failed.Load() || met.Load() != rounds {
		t.Fatalf("%d of %d receives met their messages", met.Load(), rounds)
	}
}

var backlogs = []int{100, 1000, 10_000, 100_000}

// BenchmarkArrive matches a message with the newest of many receives, which have so many masks.
func BenchmarkArrive(b *testing.B) {
	for _, masks := range []uint64{1, 8} {
		for _, backlog := range backlogs {
			b.Run(fmt.Sprintf("masks=%d/posted=%d", masks, backlog), func(b *testing.B) {
				m := NewMaster()
				d, from := newDomain(m, HeadSize), newSource(m)
				for i := range uint64(backlog) {
					post(m, d, &Receive{Tag: i << 8, Mask: ^(i % masks)})
				}
				r, msg := exactly(nil, 0), &Message{From: from}
				for tag := uint64(1 << 40); b.Loop(); tag++ {
					r.Tag, msg.Tag = tag, tag
					post(m, d, r)
					if got, _ := m.Arrive(msg); got != r {
						b.Fatal("the message missed its receive")
					}
				}
			})
		}
	}
}

// BenchmarkPost matches a receive with the newest of many messages, by each of so many masks in turn.
func BenchmarkPost(b *testing.B) {
	for _, masks := range []uint64{1, 8} {
		for _, backlog := range backlogs {
			b.Run(fmt.Sprintf("masks=%d/unexpected=%d", masks, backlog), func(b *testing.B) {
				m := NewMaster()
				d, from := newDomain(m, HeadSize), newSource(m)
				for i := range uint64(backlog) {
					m.Arrive(&Message{From: from, Tag: i << 8})
				}
				r, msg := new(Receive), &Message{From: from}
				step := func(i uint64) {
					r.Tag, r.Mask, msg.Tag = 1<<40|i<<8, ^(i % masks), 1<<40|i<<8
					m.Arrive(msg)
					if got, _ := post(m, d, r); got != msg {
						b.Fatal("the receive missed its message")
					}
				}
				for i := range masks { // makes the indexes
					step(i)
				}
				for i := uint64(0); b.Loop(); i++ {
					step(i)
				}
			})
		}
	}
}
