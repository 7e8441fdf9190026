package rc

import (
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

type debt uint8

const (
	owesNothing debt = iota
	owesInLull
	owesAtOnce
)

func (c *Conn[R]) credits() ib.Syndrome {
	if c.config.Extended {
		return ib.Credits(c.Share)
	}
	return ib.NoCredits
}

// notifyEvery is the least time between two congestion notifications, as adapters have it.
const notifyEvery = 50 * time.Microsecond

// An acknowledgement that nobody has asked for waits up to ackDelay, well within the least timer. It
// costs little behind other packets, but enough that it goes with those only now and then.
const (
	ackDelay = 100 * time.Microsecond
	ackEvery = 6
)

func (c *Conn[R]) ackDue(now time.Duration, company bool) bool {
	if c.owedAt == 0 {
		c.owedAt = now
	}
	age := now - c.owedAt
	return c.owed == owesAtOnce || age >= ackDelay || company && (c.unasked >= ackEvery || age >= ackDelay/2)
}

// sendNotices sends what follows the answers.
func (c *Conn[R]) sendNotices(now time.Duration, lull, company bool) {
	if c.marked && !c.stopped && c.host.Room() {
		if c.marked = false; now-c.notifiedAt >= notifyEvery {
			c.notifiedAt, c.packet = now, ib.Packet{Opcode: ib.Congestion}
			c.host.Send(&c.packet)
		}
	}
	switch {
	case c.owed == owesNothing && c.nak == 0 && c.refusal == nil:
	case c.stopped || c.answers.len() > 0 || !c.host.Room():
	case c.refusal != nil:
		c.sendAck(c.refused, c.refusal.Syndrome)
		c.fail(nil, c.refusal.Status, c.refusal.Reason)
	case c.nak != 0:
		c.sendAck(c.expected, c.nak)
		c.nak = 0
	case lull || c.ackDue(now, company):
		c.sendOwed()
	}
}

// sendOwed acknowledges the sends and writes. To another stack it never names a read or an atomic that came
// after them: Linux's rxe would take that for the response, and complete the request without its bytes.
func (c *Conn[R]) sendOwed() {
	end := c.delivered
	if c.owed = owesNothing; c.config.Extended {
		end = c.expected
	}
	c.sendAck(end-1, c.credits())
}

func (c *Conn[R]) sendAck(at sequence, s ib.Syndrome) {
	p := &c.packet
	p.Opcode, p.PSN, p.AckRequest, p.Solicited, p.Syndrome, p.MSN = ib.Acknowledge, at.psn(), false, false, s, c.msn
	if at >= c.expected-1 {
		c.owed = owesNothing
	}
	c.host.Send(p)
}

// Settle sends an acknowledgement that is waiting for company, if it can, for a host that is about to rest.
// Unlike Transmit, it never ends the connection.
func (c *Conn[R]) Settle() {
	if !c.stopped && c.owed != owesNothing && c.nak == 0 && c.refusal == nil && c.answers.len() == 0 && c.host.Room() {
		c.sendOwed()
	}
}

// Part sends the last acknowledgement, if one is owed, and stops the connection. The host must have room.
func (c *Conn[R]) Part() {
	if !c.stopped && c.owed != owesNothing {
		c.sendOwed()
	}
	c.stopped = true
}
