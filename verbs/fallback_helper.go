package verbs

import (
	"context"
	"time"
)

// A helper moves the backlogs of a completion queue on while the program doesn't. An adapter
// frees room only when it is polled, so the helper polls, and holds what it finds for the
// program. Its goroutine lives while there is a backlog.
type helper struct {
	backlogs map[*splitQueue]struct{}
	running  bool
	hasTurn  bool
	unneeded bool // the program has polled since the helper last looked
}

const (
	// helperNap is how long the helper leaves the program to poll for itself.
	helperNap = 2 * time.Millisecond
	// helperRetry ends the helper's wait, since room may come free with no completion.
	helperRetry = 20 * time.Millisecond
)

// noteBacklog records whether s has one.
func (q *fallbackCQ) noteBacklog(s *splitQueue, has bool) {
	h := &q.helper
	if !has {
		delete(h.backlogs, s)
		return
	}
	if h.backlogs == nil {
		h.backlogs = make(map[*splitQueue]struct{})
	}
	if h.backlogs[s] = struct{}{}; !h.running {
		h.running, h.unneeded = true, true
		go q.help()
	}
}

// advance moves every backlog on, and reports whether it gave the device something to flush.
func (q *fallbackCQ) advance() (flushing bool) {
	for s := range q.helper.backlogs {
		if posted, _ := s.advance(); posted && s.failed {
			flushing = true
		}
	}
	return flushing
}

// dismissHelper tells the helper that the program is here, and reports whether it has the turn.
func (q *fallbackCQ) dismissHelper() bool {
	if q.helper.unneeded = true; q.helper.hasTurn && q.interrupt != nil {
		q.interrupt()
		return true
	}
	return false
}

func (q *fallbackCQ) help() {
	h := &q.helper
	q.lock()
	defer q.unlock()
	for len(h.backlogs) > 0 {
		// Past its depth the queue is left to fill, and so to refuse posts.
		if !h.unneeded && q.held() <= q.depth && q.enter() {
			ctx, cancel := context.WithTimeout(context.Background(), helperRetry)
			h.hasTurn = true
			if err := q.sleep(ctx); err != nil {
				h.unneeded = true // a failing device isn't to be asked in a tight loop
			}
			h.hasTurn = false
			cancel()
			continue
		}
		h.unneeded = false
		q.unlock()
		time.Sleep(helperNap)
		q.lock()
		q.advance()
	}
	h.running = false
}
