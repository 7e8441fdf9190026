package rc

import (
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A window bounds the packets in flight. One bound guards the network, as TCP's does: it grows while it
// is what holds the sender back, and shrinks at most once in a round trip. The other guards the peer's
// socket, and is the share of that which the peer has granted.
type window struct {
	size, threshold int
	gain            int      // packets acknowledged towards the next step
	limited         bool     // the size has held something back
	calm            sequence // until this packet is acknowledged, signs of congestion are of the last one

	granted   int
	grantedAt time.Duration
}

const (
	// minWindow leaves a packet behind a lost one, so that it is reported before the timer expires.
	// Only warnings take the window lower, as they must when there are many senders.
	minWindow   = 2
	firstWindow = 16
	maxWindow   = 256
	// firstGrant is what a peer allows a sender that it doesn't reckon with.
	firstGrant = 8
	// GrantTerm is how long an idle sender keeps its grant. A host counts a peer as active for at least so long.
	GrantTerm = 10 * time.Millisecond
)

func (w *window) init(grants bool) {
	if w.size, w.threshold, w.granted = firstWindow, maxWindow, maxWindow; grants {
		w.granted = firstGrant
	}
}

func (w *window) grow(before, to sequence) {
	switch acked := int(to - before); {
	case !w.limited || to <= w.calm:
		return
	case w.size < w.threshold:
		w.size = min(w.size+acked, w.threshold)
	default:
		if w.gain += acked; w.gain >= w.size {
			w.size, w.gain = min(w.size+1, maxWindow), 0
		}
	}
}

// halve answers a loss, and ease a warning.
func (w *window) halve(acked, sent sequence) {
	w.shrink(max(w.size/2, min(w.size, minWindow)), acked, sent)
}

func (w *window) ease(acked, sent sequence) { w.shrink(max(w.size*3/4, 1), acked, sent) }

func (w *window) shrink(size int, acked, sent sequence) {
	if acked > w.calm {
		w.size, w.threshold, w.gain, w.calm = size, size, 0, sent
	}
}

func (w *window) takeGrant(now time.Duration, s ib.Syndrome) {
	if n, ok := s.Credits(); ok {
		w.granted, w.grantedAt = max(n, 1), now
	}
}

// wake follows an idle spell.
func (w *window) wake(now time.Duration) {
	if now-w.grantedAt > GrantTerm {
		w.granted = min(w.granted, firstGrant)
	}
}
