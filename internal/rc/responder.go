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

// refuseRepeated leaves it to the peer to end the connection. The duplicate may be of a read that it has
// long completed, through a key that has been revoked since.
func (c *Conn[R]) refuseRepeated(at sequence, refusal *Refusal) { c.sendAck(at, refusal.Syndrome) }
