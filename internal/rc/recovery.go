package rc

import (
	"fmt"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// This file is what the requester does about loss. It goes back only when the peer reports a gap, since
// a peer that is just slow mustn't cost a whole window. The timer has two packets sent again: the oldest,
// which fills the gap if there is one, and the newest, which has any further gap reported.

// A probe is the next of those packets to be sent.
type probe uint8

const (
	noProbe probe = iota
	probeNewest
	probeOldest
)

func (c *Conn[R]) sendProbe(now time.Duration) {
	m, at := c.messages.at(0), c.acked
	if c.probe == probeNewest {
		if m = c.messages.at(min(c.cursor, c.messages.len()-1)); m.first == c.next {
			m = c.messages.at(c.cursor - 1)
		}
		if at = c.next - 1; m.fetches() {
			at = m.first
		}
	}
	if c.probe--; m.follows(at) == c.next {
		c.probe = noProbe
	}
	c.sendRequest(now, m, at, true)
	c.timed = 0
}

func (c *Conn[R]) tick(now time.Duration) {
	if c.resume != 0 && now >= c.resume {
		c.endWait(now)
	}
	for c.timer.deadline != 0 && now >= c.timer.deadline {
		progress := c.timer.progress
		switch c.timer.expire(now); {
		case c.acked == c.sent:
		case progress:
			c.timer.start(c.silentSince)
		default:
			c.timeOut(now)
		}
	}
}

func (c *Conn[R]) timeOut(now time.Duration) {
	c.Counters.Timeouts++
	c.retries++
	c.fruitless = min(c.fruitless, maxFruitless-1)
	c.timer.start(now)
	c.timer.stagger()
	if limit := c.config.Retries; limit > 0 && c.retries >= limit {
		end := c.silentSince + time.Duration(limit+1)*c.config.Timeout
		if c.retries > limit && now >= end {
			c.fail(c.messages.at(0), verbs.StatusRetryExceeded,
				fmt.Sprintf("the peer took none of %d retries in %v", c.retries-1, now-c.silentSince))
			return
		}
		c.timer.deadline = min(c.timer.deadline, max(end, now+c.config.Timeout))
	}
	if c.next > c.acked {
		c.probe = probeOldest
	}
}

// heard notes that the peer is getting on. A report of a gap alone doesn't show that: it would
// come for ever from behind a path that loses every long packet.
func (c *Conn[R]) heard(now time.Duration) {
	c.timer.hear(now)
	c.retries, c.fruitless, c.silentSince = 0, 0, now
}

// maxFruitless is how often in a row the requester goes back to no avail. After that it does so once for
// each time-out, or a path that loses every long packet would be flooded.
const maxFruitless = 8

// takeGap takes the peer's report that a packet is missing.
func (c *Conn[R]) takeGap(now time.Duration) {
	switch {
	case c.resume != 0:
		c.endWait(now)
	case c.fruitless == maxFruitless:
		return
	default:
		c.fruitless++
	}
	c.goBack()
}

// endWait ends the wait for a receive, which was no silence.
func (c *Conn[R]) endWait(now time.Duration) { c.resume, c.silentSince = 0, now }

// goBack has everything sent again that isn't done.
func (c *Conn[R]) goBack() {
	c.window.halve(c.acked, c.sent)
	c.next, c.cursor, c.asked, c.timed, c.probe = c.acked, 0, c.acked, 0, noProbe
}
