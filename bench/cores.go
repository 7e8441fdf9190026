package main

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// cores is the two CPUs that the contenders run on.
type cores [2]int

func (c cores) String() string { return fmt.Sprintf("%d,%d", c[0], c[1]) }

// distance returns the nanoseconds that a cache line takes from one to the other.
func (c cores) distance() (float64, error) {
	const batches, rounds = 9, 2000
	var court struct {
		_    [128]byte
		ball atomic.Int64
		_    [128]byte
	}
	// A player that couldn't be pinned still plays, or the other would wait for ever.
	hit := func(n int64) {
		for court.ball.Load() != n {
			continue
		}
		court.ball.Store(n + 1)
	}
	partner := make(chan error)
	go func() {
		partner <- onCore(c[1], func() {
			for i := range int64(batches * rounds) {
				hit(2*i + 1)
			}
		})
	}()
	var times [batches]float64
	err := onCore(c[0], func() {
		for b := range int64(batches) {
			start := time.Now()
			for i := range int64(rounds) {
				hit(2 * (b*rounds + i))
			}
			times[b] = float64(time.Since(start)) / (2 * rounds)
		}
	})
	return median(times[:]), errors.Join(err, <-partner)
}
