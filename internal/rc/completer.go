package rc

import (
	"fmt"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// This file is the requester's side of responses. Each acknowledges all that came before it, but
// for reads and atomics, which only their own responses complete.

func (c *Conn[R]) takeResponse(now time.Duration, p *ib.Packet) {
	at, kind := c.acked.near(p.PSN), ib.ACK
	if p.Opcode.Acknowledges() {
		kind = p.Syndrome.Kind()
	}
	if p.Opcode == ib.Acknowledge && kind == ib.ACK {
		at++ // the others don't cover their own PSN
	} else if at == c.sent {
		at++
	}
	if at < c.acked || at > c.sent || kind != ib.ACK && p.Opcode != ib.Acknowledge {
		c.Counters.Stale++
		return
	}
	if c.config.Extended && p.Opcode.Acknowledges() {
		c.window.takeGrant(now, p.Syndrome)
	}
	before := c.acked
	switch c.acknowledge(at); {
	case c.stopped:
	case kind == ib.NAK && p.Syndrome != ib.SequenceError:
		c.takeRefusal(at, p.Syndrome)
	case c.acked < at:
		c.missResponse(now, before, at)
	case p.Opcode != ib.Acknowledge:
		c.takeAnswer(p)
		c.advanced(now, before)
	case kind == ib.ACK:
		c.advanced(now, before)
	case kind == ib.NotReady:
		c.advanced(now, before)
		c.takeNotReady(now, p.Syndrome)
	case kind == ib.NAK:
		c.advanced(now, before)
		c.takeGap(now)
	default:
		c.advanced(now, before)
		c.Counters.Stale++
	}
}

// Acknowledge takes the peer's word, by some other way, that it has everything before a PSN.
func (c *Conn[R]) Acknowledge(psn uint32) {
	if at := c.acked.near(psn); !c.stopped && at > c.acked && at <= c.sent {
		before := c.acked
		c.acknowledge(at)
		c.timed = 0
		c.advanced(c.silentSince, before)
	}
}

// acknowledge completes the sends and writes before a sequence, up to a fetch.
func (c *Conn[R]) acknowledge(to sequence) {
	for c.acked < to && !c.stopped {
		m := c.messages.at(0)
		if m.fetches() {
			return
		}
		c.advance(m, min(to, m.end))
	}
}

// advance moves acked within the oldest message.
func (c *Conn[R]) advance(m *Message[R], to sequence) {
	c.acked, c.next = to, max(c.next, to)
	if to == m.end {
		c.cursor = max(c.cursor-1, 0)
		c.host.Done(c.messages.pop())
	}
}

// advanced accounts for what has been done since acked was at before.
func (c *Conn[R]) advanced(now time.Duration, before sequence) {
	if c.acked == before || c.stopped {
		return
	}
	c.heard(now)
	c.progress += uint64(c.acked - before)
	c.starved, c.resume, c.stray, c.probe = 0, 0, 0, noProbe
	if c.window.grow(before, c.acked); c.acked == c.sent {
		c.window.limited = false
	}
	if c.timed != 0 && c.acked >= c.timed {
		c.timer.measure(now, now-c.timedAt)
		c.timed = 0
	}
}

// missResponse handles a packet that shows that a response before it was lost. The rest of that
// round will show the same, so only one that starts a new round counts.
func (c *Conn[R]) missResponse(now time.Duration, before, at sequence) {
	c.advanced(now, before)
	c.Counters.Stale++
	if c.stray == 0 || at < c.stray {
		c.goBack()
	}
	c.stray = at
}

// takeAnswer takes the packet of a response that is due.
func (c *Conn[R]) takeAnswer(p *ib.Packet) {
	m := c.messages.at(0)
	offset, atomic := int(c.acked-m.first)*c.config.MTU, m.Opcode == ib.FetchAdd || m.Opcode == ib.CompareSwap
	switch {
	case !m.fetches() || atomic != (p.Opcode == ib.AtomicAcknowledge):
		c.fail(m, verbs.StatusBadResponse, fmt.Sprintf("the peer answered a %v with a %v", m.Opcode, p.Opcode))
	case !atomic && len(p.Payload) != min(m.Length-offset, c.config.MTU):
		c.fail(m, verbs.StatusBadResponse, fmt.Sprintf("the peer answered a read with a packet of %d bytes; both ends must have one MTU, here %d",
			len(p.Payload), c.config.MTU))
	default:
		if c.host.Store(m, offset, p); !c.stopped {
			c.advance(m, c.acked+1)
		}
	}
}

func (c *Conn[R]) takeNotReady(now time.Duration, s ib.Syndrome) {
	if c.resume != 0 || c.next == c.acked { // it is of an earlier try
		return
	}
	c.Counters.NotReady++
	c.heard(now)
	c.goBack()
	c.starved, c.resume, c.timer.deadline = c.starved+1, now+s.Delay(), 0
	if limit := c.config.ReceiverRetries; limit > 0 && c.starved > limit {
		c.fail(c.messages.at(0), verbs.StatusReceiverNotReady, fmt.Sprintf("the peer had no receive at any of %d tries", c.starved))
	}
}

func (c *Conn[R]) takeRefusal(at sequence, s ib.Syndrome) {
	i := 0
	for c.messages.at(i).end <= at {
		i++
	}
	status, reason := verbs.StatusBadResponse, "the peer sent a NAK with "+s.String()
	switch s {
	case ib.InvalidRequest:
		status, reason = verbs.StatusRemoteInvalidRequest, "the peer found a request invalid: it may be longer than its receive, misaligned, of another MTU, "+
			"or MaxReads may exceed what the peer serves"
	case ib.AccessError:
		status, reason = verbs.StatusRemoteAccess, "the peer refused the key, the range or the right of an access"
	case ib.OperationError:
		status, reason = verbs.StatusRemoteOperation, "the peer failed at a valid request: its receive may be faulty"
	default:
	}
	c.fail(c.messages.at(i), status, reason)
}
