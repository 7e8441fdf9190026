//go:build linux

package shm

import "time"

// A pace chooses how long runs of memory that the peer can't map are moved. A read of this
// process takes one copy, but the kernel pins every page for it. Two copies through the arena
// overlap, and are twice as fast between cores that share a cache, but slower between others.
// Which it is changes as threads move, so both are timed now and then.
type pace struct {
	copying bool
	bytes   int // of the present stretch
	stretch uint
	started time.Time
	perByte [2]float64 // when reading and when copying, in nanoseconds; zero if unknown
}

const (
	// Only the second half of a stretch is timed, when the last one has left the ring.
	stretchSize = 16 << 20
	// trialEvery is how many stretches there are to one of the slower way.
	trialEvery = 32
	// copyingMargin is how much faster two copies must be, since they take two cores.
	copyingMargin = 1.15
	// maxRise is how much slower one stretch can make its way seem.
	maxRise = 1.2
)

// note counts n bytes that have been sent either way.
func (p *pace) note(n int) {
	before := p.bytes
	switch p.bytes += n; {
	case before < stretchSize/2 && p.bytes >= stretchSize/2:
		p.started, p.bytes = time.Now(), stretchSize/2
	case p.bytes >= stretchSize:
		p.endStretch(float64(time.Since(p.started)) / float64(p.bytes-stretchSize/2))
	}
}

func (p *pace) endStretch(perByte float64) {
	known := &p.perByte[0]
	if p.copying {
		known = &p.perByte[1]
	}
	// A pause of the program's or the host's can only make a stretch seem slower.
	if *known > 0 {
		perByte = min(perByte, *known*maxRise)
	}
	*known = perByte
	p.bytes, p.stretch = 0, p.stretch+1
	p.copying = p.perByte[1]*copyingMargin < p.perByte[0] != (p.stretch%trialEvery == 0)
}
