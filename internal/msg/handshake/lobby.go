package handshake

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

var errDisplaced = fmt.Errorf("%w, and another client needed its place", verbs.ErrTimeout)

// A lobby bounds the clients that a listener deals with at once. When it is full, a
// newcomer displaces the one that has been unauthenticated for longest.
type lobby struct {
	limits limits
	taken  chan struct{}

	mu        sync.Mutex
	strangers list.List // of *place, oldest first
}

// A place is one client's share of a lobby.
type place struct {
	lobby *lobby
	entry *list.Element
	since time.Time
	// ctx bounds the client's time to authenticate.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func newLobby(limits limits) *lobby {
	return &lobby{limits: limits, taken: make(chan struct{}, limits.places)}
}

// enter waits for a place, and returns nil if ctx ends first. One goroutine calls it.
func (l *lobby) enter(ctx context.Context) *place {
	for {
		var again <-chan time.Time
		if len(l.taken) == cap(l.taken) {
			again = l.displace()
		}
		select {
		case l.taken <- struct{}{}:
			p := &place{lobby: l, since: time.Now()}
			p.ctx, p.cancel = context.WithCancelCause(ctx)
			l.mu.Lock()
			defer l.mu.Unlock()
			p.entry = l.strangers.PushBack(p)
			return p
		case <-again:
		case <-ctx.Done():
			return nil
		}
	}
}

// displace ends the oldest stranger's time if that is up, and says when to look again.
func (l *lobby) displace() <-chan time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.strangers.Len() == 0 {
		return nil
	}
	oldest := l.strangers.Front().Value.(*place)
	if left := l.limits.crowdedPatience - time.Since(oldest.since); left > 0 {
		return time.After(left)
	}
	l.strangers.Remove(oldest.entry)
	oldest.cancel(errDisplaced)
	return time.After(l.limits.crowdedPatience)
}

// secure keeps the place from being taken away, and ends its context.
func (p *place) secure() {
	p.lobby.mu.Lock()
	defer p.lobby.mu.Unlock()
	p.lobby.strangers.Remove(p.entry)
	p.cancel(nil)
}

func (p *place) leave() {
	p.secure()
	<-p.lobby.taken
}
