package rc

import (
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// MaxMessages is how many can be outstanding.
const MaxMessages = 512

// A requester numbers its packets in a stream, in which a read takes a place for each packet of its
// response. After a loss it goes back, and sends everything again from there.
type requester[R any] struct {
	messages queue[Message[R]]
	cursor   int // of the message that next lies in
	// Everything before acked is done, next is to be sent, sent is the first that never was, and the
	// messages end at tail.
	acked, next, sent, tail sequence
	asked                   sequence // follows the last packet that asked for an acknowledgement

	timer   timer
	window  window
	timed   sequence // follows the packet whose round trip is being measured, or is zero
	timedAt time.Duration

	probe       probe
	fruitless   uint8 // how often it has gone back since the peer last got on
	retries     int
	silentSince time.Duration

	stray sequence // the last response that came out of turn, since there was progress

	starved  int           // how often the oldest message has found no receive
	resume   time.Duration // when it is to be sent again, or zero
	progress uint64        // packets acknowledged in all
}

// Full reports whether Push has no room.
func (c *Conn[R]) Full() bool { return c.messages.len() >= MaxMessages }

// Outstanding returns the number of messages that aren't done.
func (c *Conn[R]) Outstanding() int { return c.messages.len() }

// Progress returns a number that rises whenever a packet is acknowledged or answered.
func (c *Conn[R]) Progress() uint64 { return c.progress }

// Starved reports whether the peer has no receive for the oldest message. A peer may say so of a
// message that needs none, as Linux does when it can't send the answer to a read. That doesn't count.
func (c *Conn[R]) Starved() bool {
	return c.starved > 0 && c.messages.len() > 0 && (c.messages.at(0).Opcode.Sends() || c.messages.at(0).Opcode.HasImmediate())
}

// Unanswered returns how long the packets in flight have waited without progress, or zero if there are none.
func (c *Conn[R]) Unanswered(now time.Duration) time.Duration {
	if c.acked == c.sent {
		return 0
	}
	return now - c.silentSince
}

// Period returns the present value of the timer.
func (c *Conn[R]) Period() time.Duration { return c.timer.period }

// Push adds a copy of a message, for Transmit to send. The host keeps to the peer's limit on reads
// and atomics.
func (c *Conn[R]) Push(m *Message[R]) {
	m.first, m.end = c.tail, c.tail+c.packets(m.Length)
	*c.messages.push(), c.tail = *m, m.end
}

// ReadSize returns the longest read to Push now, or zero. Nothing else paces a response, so a long read
// has to be asked for in parts.
func (c *Conn[R]) ReadSize() int {
	room := c.room(true)
	if c.tail-c.acked >= room {
		c.window.limited = c.window.limited || int(room) == c.window.size
		return 0
	}
	return int(max(room/4, 1)) * c.config.MTU
}

// room returns how many packets may be in flight, up to a read or another request.
func (c *Conn[R]) room(read bool) sequence {
	switch {
	case c.starved > 0:
		return 1
	case read:
		return sequence(max(min(c.window.size, c.Share), 1))
	}
	return sequence(min(c.window.size, c.window.granted))
}

// follows returns the sequence behind a packet of m.
func (m *Message[R]) follows(s sequence) sequence {
	if m.fetches() {
		return m.end
	}
	return s + 1
}

func (c *Conn[R]) mayRequest() bool {
	if c.next == c.tail || c.resume != 0 {
		return false
	}
	m := c.messages.at(c.cursor)
	return c.next == c.acked || m.follows(c.next)-c.acked <= c.room(m.fetches())
}

func (c *Conn[R]) sendRequests(now time.Duration) (sent bool) {
	for ; !c.stopped && c.probe != noProbe && c.host.Room(); sent = true {
		c.sendProbe(now)
	}
	if c.config.Extended && c.acked == c.sent {
		c.window.wake(now)
	}
	for !c.stopped && c.mayRequest() && c.host.Room() {
		m, at := c.messages.at(c.cursor), c.next
		if c.next, sent = m.follows(at), true; c.next == m.end {
			c.cursor++
		}
		c.sendRequest(now, m, at, c.wantsAck(m))
	}
	if c.next < c.tail && int(c.next-c.acked) >= c.window.size {
		c.window.limited = true
	}
	return sent
}

// wantsAck decides for the packet of m that next follows. Any other peer than this package acknowledges
// only what asks for it.
func (c *Conn[R]) wantsAck(m *Message[R]) bool {
	room := c.room(false)
	every := max(room/4, 1)
	if c.config.Extended { // whose responder acknowledges unasked, in time
		every = max(every, min(room/2, 8))
	}
	return c.next == m.end && (m.Urgent || !c.config.Extended) || c.next-c.acked >= room ||
		c.next-max(c.asked, c.acked) >= every || c.next == c.sent
}

func (c *Conn[R]) sendRequest(now time.Duration, m *Message[R], at sequence, wantsAck bool) {
	p, offset, follows := &c.packet, int(at-m.first)*c.config.MTU, m.follows(at)
	p.Opcode, p.PSN, p.AckRequest, p.Solicited = m.Opcode, at.psn(), wantsAck, m.Solicited && follows == m.end
	p.Addr, p.Key, p.Length, p.Immediate, p.Operand, p.Compare = m.Addr, m.Key, uint32(m.Length), m.Immediate, m.Operand, m.Compare
	n := m.Described
	if !m.fetches() {
		p.Opcode, n = m.Opcode.Part(at == m.first, follows == m.end), min(m.Length-offset, c.config.MTU)
	} else if p.Length -= uint32(offset); m.Opcode == ib.ReadRequest {
		p.Addr += uint64(offset)
	}

	if wantsAck {
		c.asked = max(c.asked, follows)
	}
	if at < c.sent {
		c.Counters.Retransmitted++
	}
	// After going back a packet can be timed again, since the peer has dropped the first copy.
	if c.timed == 0 && (wantsAck || follows == m.end) {
		c.timed, c.timedAt = at+1, now
	}
	if c.acked == c.sent {
		c.silentSince = now
	}
	c.sent = max(c.sent, follows)
	c.timer.start(now)
	c.host.SendRequest(p, m, offset, n)
}
