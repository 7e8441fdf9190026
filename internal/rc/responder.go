package rc

import (
	"fmt"
	"math"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A responder carries out requests in the order of their sequence, each once, and drops those that
// come early. Its responses keep that order too, so an acknowledgement waits behind the answers to reads.
type responder struct {
	expected  sequence
	delivered sequence // follows the last packet of a send or write
	msn       uint32   // messages completed
	incoming  Incoming
	underWay  ib.Opcode // the first packet of incoming
	midway    bool

	answers      queue[answer]
	fresh        int // of those that aren't for duplicates
	answersFirst bool
	pace         pace
	originals    queue[original]  // of the latest atomics
	shelf        *queue[original] // where a Bookmark had those, and the next will

	owed    debt
	unasked int           // packets that a debt in a lull is for
	owedAt  time.Duration // and when the first came
	nak     ib.Syndrome   // to be sent for expected
	gap     sequence      // the last early request, or expected itself, once that has had a NAK; else zero
	unready bool          // the NAK was NotReady
	refusal *Refusal      // ends the connection, once the answers before it are out
	refused sequence

	marked     bool // a request has met congestion
	notifiedAt time.Duration
}

type debt uint8

const (
	owesNothing debt = iota
	owesInLull
	owesAtOnce
)

// An answer is the response to a read or an atomic.
type answer struct {
	Read
	first, next, end sequence
	atomic, repeated bool
	old              uint64
	msn              uint32
}

type original struct {
	at  sequence
	old uint64
}

// Expected returns the PSN of the peer's next request.
func (c *Conn[R]) Expected() uint32 { return c.expected.psn() }

// Refused returns the NAK with which this end has ended the connection, or zero, and its PSN.
func (c *Conn[R]) Refused() (_ ib.Syndrome, psn uint32) {
	if c.refusal == nil {
		return 0, 0
	}
	return c.refusal.Syndrome, c.refused.psn()
}

// Midway reports whether a send or write of the peer's has come only in part.
func (c *Conn[R]) Midway() bool { return c.midway }

// Unready reports whether a message of the peer's waits for a receive.
func (c *Conn[R]) Unready() bool { return c.unready }

// Ready follows NotReady, once there is a receive. It spares the peer the rest of its wait.
func (c *Conn[R]) Ready() {
	if c.unready && (c.config.Extended || c.nak != 0) {
		c.nak = ib.SequenceError
	}
	c.unready = false
}

func (c *Conn[R]) takeRequest(now time.Duration, p *ib.Packet) bool {
	switch at := c.expected.near(p.PSN); {
	case c.refusal != nil:
	case at < c.expected:
		c.takeDuplicate(now, at, p)
	case at > c.expected:
		// The specification has one NAK for a gap. A PSN that goes back shows that the peer has acted
		// on it, and that the packet was lost again.
		if c.Counters.OutOfSequence++; c.gap == 0 || c.config.Extended && !c.unready && at <= c.gap {
			c.nak = ib.SequenceError
		}
		c.gap = at
	default:
		switch refusal := c.execute(p); refusal {
		case nil:
			c.nak, c.gap, c.unready = 0, 0, false
		case Later:
			return false
		case NotReady:
			c.nak, c.gap, c.unready = c.notReady(), at, true
		default:
			c.refusal, c.refused = refusal, at
		}
	}
	return true
}

func (c *Conn[R]) notReady() ib.Syndrome {
	if c.config.Extended {
		return ib.NotReady + 20 // 10 ms, which matters only if Ready's word is lost
	}
	return ib.NotReady + 12 // 0.64 ms
}

// maxLength is the specification's limit on a message, which keeps it within half of the PSNs.
const maxLength = 1 << 31

func length(p *ib.Packet) int { return int(min(uint64(p.Length), math.MaxInt)) }

func invalid(format string, args ...any) *Refusal {
	return &Refusal{ib.InvalidRequest, verbs.StatusBadResponse, "the peer sent " + fmt.Sprintf(format, args...)}
}

func (c *Conn[R]) execute(p *ib.Packet) *Refusal {
	o, mtu := p.Opcode, c.config.MTU
	switch {
	case !o.Known() || !o.Reliable() && !c.config.Extended:
		return invalid("a packet with %v", o)
	case o.First() == c.midway || c.midway && o.Sends() != c.underWay.Sends():
		return invalid("a %v out of place", o)
	case len(p.Payload) > mtu || !o.Last() && len(p.Payload) < mtu:
		return invalid("a %v of %d bytes; both ends must have one MTU, here %d", o, len(p.Payload), mtu)
	case !o.First() && len(p.Payload) == 0:
		return invalid("an empty %v", o)
	case o.Sends() || o.Writes():
		return c.deliver(p)
	case c.fresh >= c.config.PeerReads:
		return invalid("more reads and atomics at once than the %d that it may", c.config.PeerReads)
	case o == ib.FetchAdd || o == ib.CompareSwap:
		return c.apply(p)
	}
	a, refusal := c.admit(c.expected, p)
	if refusal == nil {
		c.accepted(a)
	}
	return refusal
}

func (c *Conn[R]) deliver(p *ib.Packet) *Refusal {
	o, in := p.Opcode, &c.incoming
	if o.First() {
		in.Offset, in.Addr, in.Key, in.Length, c.underWay = 0, p.Addr, p.Key, length(p), o
	}
	end := in.Offset + len(p.Payload)
	if o.Writes() && (end > in.Length || o.Last() != (end == in.Length) || o.First() && p.Length > maxLength) {
		return invalid("a write of %d bytes, whose %v ends at %d", in.Length, o, end)
	}
	if refusal := c.host.Deliver(p, in); refusal != nil {
		return refusal
	}
	if in.Offset, c.midway = end, !o.Last(); !c.midway {
		c.msn++
	}
	c.expected++
	if c.delivered = c.expected; p.AckRequest {
		c.owed = owesAtOnce
	} else if c.unasked++; c.config.Extended && c.owed == owesNothing {
		c.owed, c.unasked, c.owedAt = owesInLull, 1, 0
	}
	return nil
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

func (c *Conn[R]) apply(p *ib.Packet) *Refusal {
	old, refusal := c.host.Apply(p)
	if refusal != nil {
		return refusal
	}
	if c.originals.len() == c.config.PeerReads {
		c.originals.pop()
	}
	*c.originals.push() = original{c.expected, old}
	a := c.queueAnswer(c.expected, 0)
	a.atomic, a.old = true, old
	c.accepted(a)
	return nil
}

// takeDuplicate answers a request again without carrying it out again, but for a read.
func (c *Conn[R]) takeDuplicate(now time.Duration, at sequence, p *ib.Packet) {
	c.Counters.Duplicates++
	switch o := p.Opcode; {
	case o.Sends() || o.Writes():
		c.owed = owesAtOnce
	case c.answering(at):
	case o == ib.FetchAdd || o == ib.CompareSwap:
		for i := range c.originals.len() {
			if known := c.originals.at(i); known.at == at && c.rewind(at) {
				a := c.queueAnswer(at, 0)
				a.atomic, a.old = true, known.old
			}
		}
	case o != ib.ReadRequest && (o != ib.PatternRead || !c.config.Extended):
	case at+c.packets(length(p)) <= c.expected && c.rewind(at):
		if !c.config.Extended {
			c.pace.slow(now)
		}
		if _, refusal := c.admit(at, p); refusal != nil && refusal != Later && c.host.Room() {
			c.refuseRepeated(at, refusal)
		}
	}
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

// refuseRepeated leaves it to the peer to end the connection. The duplicate may be of a read that it has
// long completed, through a key that has been revoked since.
func (c *Conn[R]) refuseRepeated(at sequence, refusal *Refusal) { c.sendAck(at, refusal.Syndrome) }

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
