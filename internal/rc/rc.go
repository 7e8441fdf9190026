// Package rc is InfiniBand's reliable connected transport: segmentation, sequence numbers,
// acknowledgements, retransmission and congestion control.
//
// It does no I/O, reads no clock and touches no payload. A [Host] feeds it packets and the time, frames
// what it sends, and moves the bytes. Times count from any start, and are positive. A connection belongs
// to one goroutine at a time, and allocates only while its queues grow.
package rc

import (
	"cmp"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// Config holds the terms of a connection.
type Config struct {
	// MTU is the payload of a full packet.
	MTU int
	// SendPSN and ReceivePSN number this end's first request, and the peer's. They are best random.
	SendPSN, ReceivePSN uint32
	// PeerReads is how many of the peer's reads and atomics may be outstanding.
	PeerReads int
	// Extended means that the peer runs this package too. Then acknowledgements are asked for less often,
	// their credits are a window, a gap is reported again if a retransmission leaves it, a receiver that
	// becomes ready says so, and the patterned opcodes are known.
	Extended bool

	// Timeout is the value of the retransmission timer if that is Fixed; zero is 67 ms. Otherwise the
	// timer adapts, from FirstPeriod, or if that is zero from Timeout or 2 ms, whichever is less.
	Timeout, FirstPeriod time.Duration
	Fixed                bool
	// Retries is how often the timer may expire in vain in a row; zero is for ever. However short the
	// timer has become, the peer gets Retries+1 times Timeout.
	Retries int
	// ReceiverRetries is how often a message that finds no receive is sent again; zero is for ever.
	ReceiverRetries int
}

// A Message is a request. R is what the host knows it by.
type Message[R any] struct {
	// Opcode is what the message would have if it took one packet.
	Opcode    ib.Opcode
	Solicited bool
	// Urgent means that somebody may be waiting for it to be done.
	Urgent bool
	// Length is that of the payload, or of the response to a read. A PatternWrite fits one packet.
	Length int
	// Described is the length of a PatternRead's payload.
	Described int

	Addr             uint64
	Key, Immediate   uint32
	Operand, Compare uint64
	Ref              R

	first, end sequence
}

func (m *Message[R]) fetches() bool { return !m.Opcode.Sends() && !m.Opcode.Writes() }

// An Incoming is the peer's send or write that a packet belongs to.
type Incoming struct {
	// Offset is how much of it came before the packet.
	Offset int
	// Addr, Key and Length are those of all of a write.
	Addr   uint64
	Key    uint32
	Length int
}

// A Read is one of the peer's.
type Read struct {
	Addr   uint64
	Key    uint32
	Length int
	// Description is the payload of a PatternRead, and otherwise empty.
	Description []byte
}

// A Refusal is why a request isn't carried out.
type Refusal struct {
	// Syndrome is for the peer, and the rest for Host.Fail.
	Syndrome ib.Syndrome
	Status   verbs.Status
	Reason   string
}

// The refusals that don't end the connection.
var (
	// NotReady means that there is no receive. The host calls Ready once there is.
	NotReady = &Refusal{Syndrome: ib.NotReady}
	// Later means that the host will offer the packet again, and those behind it.
	Later = &Refusal{}
)

// A Host is what a connection runs on. Its methods may call Stop, and no other method of the
// connection. They keep no argument.
type Host[R any] interface {
	// Room reports whether another packet can be sent just now.
	Room() bool
	// Send sends a packet without payload. Like the next two, it fills in the addressing.
	Send(*ib.Packet)
	// SendRequest sends a packet with n bytes of m at offset, or with a PatternRead's description.
	SendRequest(_ *ib.Packet, m *Message[R], offset, n int)
	// SendResponse sends a packet with n bytes of a read at offset, or else refuses to.
	SendResponse(_ *ib.Packet, _ *Read, offset, n int) *Refusal

	// Deliver takes the next packet of a send or write. Nothing is to change if it refuses.
	Deliver(*ib.Packet, *Incoming) *Refusal
	// Admit checks a read.
	Admit(*Read) *Refusal
	// Apply carries out an atomic.
	Apply(*ib.Packet) (old uint64, _ *Refusal)

	// Store takes the next packet of the response to m, which belongs at offset.
	Store(m *Message[R], offset int, response *ib.Packet)
	// Done reports that the oldest message is complete.
	Done(*Message[R])
	// Fail reports the end of the connection. The message at fault may be nil.
	Fail(_ *Message[R], _ verbs.Status, reason string)
}

// A sequence is a PSN that doesn't wrap.
type sequence uint64

// firstSequence leaves room below for what is stale.
func firstSequence(psn uint32) sequence { return sequence(psn&ib.NumberMask) + 1<<24 }

// near returns the sequence with that PSN which is closest to s.
func (s sequence) near(psn uint32) sequence { return s + sequence(int32((psn-uint32(s))<<8)>>8) }

func (s sequence) psn() uint32 { return uint32(s) & ib.NumberMask }

// A Conn is one end of a connection: a requester and a responder.
type Conn[R any] struct {
	// Share is how many packets this end has room for from this peer. The host keeps it up to date.
	Share    int
	Counters Counters

	config  Config
	host    Host[R]
	stopped bool
	packet  ib.Packet // the one being sent

	requester[R]
	responder
}

// Init prepares a connection.
func (c *Conn[R]) Init(config Config, host Host[R]) {
	config.Timeout = cmp.Or(config.Timeout, customaryTimeout)
	period := config.Timeout
	if !config.Fixed {
		period = cmp.Or(config.FirstPeriod, min(period, firstPeriod))
	}
	*c = Conn[R]{Share: maxWindow, config: config, host: host}
	c.StartAt(config.SendPSN)
	c.expected = firstSequence(config.ReceivePSN)
	c.delivered = c.expected
	c.timer.init(period, config.Fixed)
	c.timer.chance = config.SendPSN
	c.window.init(config.Extended)
}

// StartAt replaces Config.SendPSN. No message may have been pushed.
func (c *Conn[R]) StartAt(psn uint32) {
	start := firstSequence(psn)
	c.acked, c.next, c.sent, c.tail = start, start, start, start
}

// Stop makes the connection do nothing more.
func (c *Conn[R]) Stop() { c.stopped = true }

func (c *Conn[R]) fail(m *Message[R], status verbs.Status, reason string) {
	c.stopped = true
	c.host.Fail(m, status, reason)
}

func (c *Conn[R]) packets(length int) sequence { return sequence(max(length-1, 0)/c.config.MTU + 1) }

// Receive takes a packet, which the network may have marked as having met congestion. It reports
// false if the host has left it for Later. Of an unknown opcode only the base header is needed.
func (c *Conn[R]) Receive(now time.Duration, p *ib.Packet, marked bool) bool {
	switch {
	case c.stopped:
	case p.Opcode == ib.Congestion:
		c.Counters.Congested++
		if c.window.ease(c.acked, c.sent); !c.config.Extended {
			c.pace.slow(now)
		}
	case !p.Opcode.Reliable() && p.Opcode != ib.PatternWrite && p.Opcode != ib.PatternRead:
		c.Counters.Stale++
	case p.Opcode.Responds():
		if c.takeResponse(now, p); marked && p.Opcode != ib.Acknowledge { // it is this end that asks for those
			c.window.ease(c.acked, c.sent)
		}
	default:
		c.marked = c.marked || marked
		return c.takeRequest(now, p)
	}
	return true
}

// Transmit sends what is due, as far as the host has room. A lull means that it won't soon be called
// again, so an acknowledgement that could otherwise wait goes too.
func (c *Conn[R]) Transmit(now time.Duration, lull bool) {
	if c.stopped {
		return
	}
	c.tick(now)
	// Requests and responses take turns at going first, or a long run of either would starve the other.
	var sent bool
	if c.answersFirst = !c.answersFirst; c.answersFirst {
		sent = c.sendResponses(now)
	}
	sent = c.sendRequests(now) || sent
	sent = c.sendResponses(now) || sent
	c.sendNotices(now, lull, sent)
}

// Pending reports whether Transmit would send something in a lull, before the Deadline.
func (c *Conn[R]) Pending() bool {
	return !c.stopped && (c.probe != noProbe || c.mayRequest() || c.marked ||
		!c.paced() && (c.answers.len() > 0 || c.owed != owesNothing || c.nak != 0 || c.refusal != nil))
}

// Deadline returns when Transmit is to be called even if nothing else happens, or zero.
func (c *Conn[R]) Deadline() (deadline time.Duration) {
	switch {
	case c.stopped:
		return 0
	case c.resume != 0:
		deadline = c.resume
	case c.acked < c.sent:
		deadline = c.timer.deadline
	}
	if c.paced() && (deadline == 0 || c.pace.next < deadline) {
		return c.pace.next
	}
	return deadline
}

// paced reports whether responses, and all that follows them, wait for their time.
func (c *Conn[R]) paced() bool { return c.pace.waiting && c.answers.len() > 0 }
