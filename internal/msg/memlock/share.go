// Package memlock rations the locked memory that a node could do without, so that most of it is left
// for what can't work unpinned.
package memlock

import "sync"

// A Share is a quarter of a limit on locked memory. It is safe for concurrent use, and holds nothing
// to release.
type Share struct {
	limit func() (bytes uint64, limited bool)

	mu    sync.Mutex
	taken uint64
}

// Process is the share of this process's limit, which all of its nodes draw on.
var Process = &Share{limit: processLimit}

// Of returns a new share of a fixed limit.
func Of(limit uint64) *Share { return &Share{limit: func() (uint64, bool) { return limit, true }} }

// Take reports whether n more bytes fit. If so, the caller must give them back.
func (s *Share) Take(n int) bool {
	limit, limited := s.limit()
	s.mu.Lock()
	defer s.mu.Unlock()
	if limited && s.taken+uint64(n) > limit/4 {
		return false
	}
	s.taken += uint64(n)
	return true
}

// Give returns n bytes that were taken.
func (s *Share) Give(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken -= uint64(n)
}
