//go:build linux

package shm

import (
	"slices"
	"time"
)

// A way is how a long run of memory that the peer can't map gets there.
type way uint8

const (
	// byReading takes one copy, the peer's, but the kernel pins every page for it.
	// What can't be lent, such as a stream's bytes, goes through the caches instead.
	byReading way = iota
	// throughCaches takes two copies by way of the arena, which overlap. It wins between cores that share a cache.
	throughCaches
	// throughMemory is the same, but the first copy bypasses the caches. It wins between most other cores.
	throughMemory
	ways
)

// A pace chooses the way for a lane. The fastest changes as threads move, so each is timed now and then.
// It times what the peer has taken, since any amount can be lent in no time.
type pace struct {
	way     way
	perByte [ways]float64 // in nanoseconds; zero if unknown

	// These count bytes from the start of the present stretch.
	sent, nextLook int
	timedFrom      int // zero until the timing starts
	started        time.Duration
	copied         bool // some went through the arena

	trying     bool // the way isn't thought the fastest
	trials     uint
	untilTrial int // bytes
}

const (
	// A stretch is timed over timedSize bytes, once the peer has taken its first leadSize.
	leadSize, timedSize = 2 << 20, 8 << 20
	lookEvery           = 1 << 20
	// trialEvery is how many bytes go the fastest way for each that tries another.
	trialEvery = 64
	// copyingMargin is how much faster two copies must be, since they take two cores.
	copyingMargin = 1.15
	// maxRise is how much slower one stretch can make its way seem.
	maxRise = 1.2
)

// note counts n bytes that have been sent, and reports whether it is time for a look.
func (p *pace) note(n int, copied bool) bool {
	p.sent, p.copied = p.sent+n, p.copied || copied
	return p.sent >= p.nextLook
}

// look is told how many bytes the peer has yet to take.
func (p *pace) look(untaken int, now time.Duration) {
	p.nextLook = p.sent + lookEvery
	switch taken := p.sent - untaken; {
	case p.timedFrom == 0 && taken >= leadSize:
		p.timedFrom, p.started = taken, now
	case p.timedFrom > 0 && taken-p.timedFrom >= timedSize:
		p.record(float64(now-p.started) / float64(taken-p.timedFrom))
		p.choose()
		p.sent, p.nextLook, p.timedFrom, p.copied = 0, 0, 0, false
	}
}

func (p *pace) record(perByte float64) {
	if p.copied {
		perByte *= copyingMargin
	}
	// A pause of the program's or the host's can only make a stretch seem slower.
	if known := p.perByte[p.way]; known > 0 {
		perByte = min(perByte, known*maxRise)
	}
	p.perByte[p.way] = perByte
}

// choose picks the way for the next stretch. Those that are unknown come first.
func (p *pace) choose() {
	if p.untilTrial -= p.sent; p.trying || slices.Contains(p.perByte[:], 0) {
		p.untilTrial = trialEvery * p.sent
	}
	p.way = way(slices.Index(p.perByte[:], slices.Min(p.perByte[:])))
	if p.trying = p.untilTrial <= 0; p.trying {
		p.trials++
		p.way = (p.way + 1 + way(p.trials%uint(ways-1))) % ways
	}
}
