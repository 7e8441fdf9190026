package rc

import "time"

// A Bookmark is all that an idle connection has to remember. A host with many peers keeps one for
// each, and a Conn only for those that are active.
type Bookmark struct {
	next, expected       sequence
	roundTrip, deviation time.Duration
	// originals stay, since the answer to an atomic may have been lost. They are nil if there was none.
	originals *queue[original]
}

// Idle reports whether the connection has nothing to do until it is given a message or a packet.
func (c *Conn[R]) Idle() bool {
	return c.messages.len() == 0 && c.answers.len() == 0 && !c.midway && c.owed == owesNothing && c.nak == 0 && c.refusal == nil
}

// Bookmark ends the use of a connection that has no messages and no answers. An acknowledgement that
// it still owes is sent when the peer repeats itself.
func (c *Conn[R]) Bookmark() Bookmark {
	b := Bookmark{next: c.tail, expected: c.expected, roundTrip: c.timer.roundTrip, deviation: c.timer.deviation}
	if c.originals.len() > 0 {
		if b.originals = c.shelf; b.originals == nil {
			b.originals = new(queue[original])
		}
		*b.originals, c.originals, c.shelf = c.originals, queue[original]{}, nil
	}
	c.stopped = true
	return b
}

// Reopen is Init for a connection that goes on from a bookmark, which is then spent. It reuses the
// memory that c has.
func (c *Conn[R]) Reopen(config Config, host Host[R], b Bookmark) {
	messages, answers := c.messages.slots, c.answers.slots
	config.SendPSN = b.next.psn()
	c.Init(config, host)
	c.messages.slots, c.answers.slots, c.expected, c.delivered = messages, answers, b.expected, b.expected
	if t := &c.timer; b.roundTrip != 0 {
		t.roundTrip, t.deviation = b.roundTrip, b.deviation
		t.period = max(t.period, t.least())
	}
	if b.originals != nil {
		c.originals, c.shelf = *b.originals, b.originals
	}
}
