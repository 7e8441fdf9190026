package dat

import (
	"maps"
	"slices"
	"time"
)

// A client may make many connections and then end them, and its server count on hearing of them in that order, as from a
// connection manager with one thread. But each session has a goroutine. So the end of an accepted connection waits for
// the acceptances that are under way.

// acceptancePrecedence is how long after its start an acceptance is waited for, in case its peer is gone.
const acceptancePrecedence = time.Second

type acceptance struct {
	reported chan struct{}
	until    time.Time
}

// reported notes that the outcome of the session's handshake is on its dispatcher.
func (s *session) reported() {
	ia := s.ep.ia
	ia.mu.Lock()
	defer ia.mu.Unlock()
	if a, ok := ia.accepting[s]; ok {
		close(a.reported)
		delete(ia.accepting, s)
	}
}

func (s *session) followAcceptances() {
	ia := s.ep.ia
	ia.mu.Lock()
	earlier := slices.Collect(maps.Values(ia.accepting))
	ia.mu.Unlock()
	for _, a := range earlier {
		select {
		case <-a.reported:
		case <-time.After(time.Until(a.until)):
		case <-s.ctx.Done():
			return
		}
	}
}
