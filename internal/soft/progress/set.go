package progress

import (
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/sys"
)

// A Set is the links of one monitor that certain pollers advance: all of them if they
// are few, and otherwise those that were last active. The others are left to the
// background. It is safe for concurrent use.
type Set struct {
	monitor *Monitor
	tuning  Tuning
	hot     []atomic.Pointer[Link]
	count   atomic.Int32         // of hot
	sole    atomic.Pointer[Link] // the hot link, if there is exactly one
	recall  func()               // of the lookout, if there is one

	mu   sync.Mutex // guards changes to hot
	hand int        // where the search for a link to displace goes on
}

// Init prepares an empty set.
func (s *Set) Init(monitor *Monitor) {
	s.monitor, s.tuning = monitor, monitor.tuning
	s.hot = make([]atomic.Pointer[Link], monitor.tuning.HotLinks)
}

// Monitor returns the monitor of the set's links.
func (s *Set) Monitor() *Monitor { return s.monitor }

// Links returns the hot links. An entry may turn nil at any time.
func (s *Set) Links() []atomic.Pointer[Link] { return s.hot[:s.count.Load()] }

func (s *Set) find(l *Link) int {
	for i := range s.Links() {
		if s.hot[i].Load() == l {
			return i
		}
	}
	return -1
}

// add makes l hot, and leaves a link that it displaces to the background.
func (s *Set) add(l *Link) {
	if s.find(l) >= 0 {
		return
	}
	if displaced := s.insert(l); displaced != nil {
		displaced.Evict()
	}
	s.recallLookout()
}

func (s *Set) insert(l *Link) (displaced *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(l) >= 0 { // the first look may have raced with a removal
		return nil
	}
	sys.Release32(&l.active, 1)
	if n := len(s.Links()); n < len(s.hot) {
		s.hot[n].Store(l)
		s.recount(n + 1)
		return nil
	}
	// The hand passes over links that have moved since it last came by.
	for range s.hot {
		if s.hand = (s.hand + 1) % len(s.hot); s.hot[s.hand].Load().active.Swap(0) == 0 {
			break
		}
	}
	return s.hot[s.hand].Swap(l)
}

func (s *Set) remove(l *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.find(l); i >= 0 {
		last := len(s.Links()) - 1
		s.hot[i].Store(s.hot[last].Load())
		s.recount(last)
		s.hot[last].Store(nil)
	}
}

func (s *Set) recount(n int) {
	s.count.Store(int32(n))
	if n == 1 {
		s.sole.Store(s.hot[0].Load())
	} else {
		s.sole.Store(nil)
	}
}

// NoteMisses follows a poll that didn't wait, and was the last of so many in a row that
// found nothing. Such a caller may leave the background, or the peer, no processor.
func (s *Set) NoteMisses(misses uint32) {
	switch {
	case misses%uint32(s.tuning.PollsPerDispatch) == 0:
		s.monitor.lendProcessor()
		giveWay(sys.Elapsed())
	case misses%8 == 0 && coreShared.Load():
		giveWay(sys.Elapsed())
	}
}
