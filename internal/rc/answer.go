package rc

import (
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// An answer is the response to a read or an atomic.
type answer struct {
	Read
	first, next, end sequence
	atomic, repeated bool
	old              uint64
	msn              uint32
}

// admit queues the answer to a read, unless it is refused.
func (c *Conn[R]) admit(at sequence, p *ib.Packet) (*answer, *Refusal) {
	if p.Length > maxLength {
		return nil, invalid("a read of %d bytes", p.Length)
	}
	a := c.queueAnswer(at, length(p))
	a.Addr, a.Key, a.Description = p.Addr, p.Key, append(a.Description, p.Payload...)
	refusal := c.host.Admit(&a.Read)
	if refusal == nil && p.Opcode == ib.PatternRead && len(p.Payload) == 0 {
		refusal = invalid("a %v without a description", p.Opcode)
	}
	if refusal != nil {
		c.answers.count--
	}
	return a, refusal
}

func (c *Conn[R]) queueAnswer(at sequence, length int) *answer {
	a := c.answers.push()
	*a = answer{Read: Read{Length: length, Description: a.Description[:0]}, first: at, next: at, end: at + c.packets(length), msn: c.msn, repeated: true}
	return a
}

// accepted accounts for a new read or atomic, whose answer acknowledges all before it.
func (c *Conn[R]) accepted(a *answer) {
	c.msn++
	c.fresh++
	a.msn, a.repeated, c.expected, c.owed = c.msn, false, a.end, owesNothing
}

// answering reports whether a response has yet to be sent. Then a duplicate shows impatience, not loss.
func (c *Conn[R]) answering(at sequence) bool {
	for i := range c.answers.len() {
		if a := c.answers.at(i); at < a.end {
			return at >= a.next
		}
	}
	return false
}

// rewind drops the answers that the peer, which has gone back, is about to ask for again. It
// reports whether there is room for another.
func (c *Conn[R]) rewind(to sequence) bool {
	for n := c.answers.len(); n > 0 && c.answers.at(n-1).end > to; n-- {
		c.forget(c.answers.at(n - 1))
		c.answers.count--
	}
	return c.answers.len()-c.fresh < c.config.PeerReads
}

func (c *Conn[R]) forget(a *answer) {
	if !a.repeated {
		c.fresh--
	}
}

func (c *Conn[R]) sendResponses(now time.Duration) (sent bool) {
	c.pace.waiting = false // if the host has no room, it is that which they wait for
	for p := &c.packet; c.answers.len() > 0 && !c.stopped && c.host.Room() && c.mayAnswer(now); sent = true {
		a := c.answers.at(0)
		p.PSN, p.AckRequest, p.Solicited, p.Syndrome, p.MSN = a.next.psn(), false, false, c.credits(), a.msn
		if a.atomic {
			p.Opcode, p.Operand = ib.AtomicAcknowledge, a.old
			c.host.Send(p)
		} else if refusal := c.sendAnswer(a); refusal != nil && a.repeated {
			c.refuseRepeated(a.next, refusal)
			a.next = a.end - 1
		} else if refusal != nil {
			c.refusal, c.refused, c.answers.count = refusal, a.next, 0
			break
		}
		if a.next++; a.next == a.end {
			c.forget(c.answers.pop())
		}
	}
	return sent
}

// mayAnswer leaves a reader be that keeps within a window, since that answers congestion itself.
func (c *Conn[R]) mayAnswer(now time.Duration) bool {
	if c.pace.gap == 0 || c.answers.at(c.answers.len()-1).end-c.answers.at(0).next <= maxWindow {
		return true
	}
	return c.pace.take(now)
}

func (c *Conn[R]) sendAnswer(a *answer) *Refusal {
	offset := int(a.next-a.first) * c.config.MTU
	c.packet.Opcode = ib.ReadResponseOnly.Part(a.next == a.first, a.next+1 == a.end)
	return c.host.SendResponse(&c.packet, &a.Read, offset, min(a.Length-offset, c.config.MTU))
}
