// Package reliable runs a queue pair of package soft on the state machine of package rc. A provider adds
// the framing, and the network.
//
// Everything here belongs to the owner of the queue pair's link.
package reliable

import (
	"time"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A Framer makes a connection's packets.
type Framer interface {
	// Open starts a packet, fills in its addressing, and returns its n bytes of payload. Seal follows
	// before any other call.
	Open(_ *ib.Packet, n int) (payload []byte)
	// Seal adds the open packet to those to be sent, or unless keep drops it.
	Seal(keep bool)
}

// A Carrier takes them to the peer.
type Carrier interface {
	Framer
	// Room reports whether another packet can be opened just now.
	Room() bool
	// Flush reports whether it has sent something and is now empty, and if so whether it was full.
	Flush() (sent, full bool)
}

// A Conn is most of a soft.Conn.
type Conn struct {
	// QP doesn't change.
	QP *soft.QP
	// Machine gets its packets from the provider.
	Machine rc.Conn[Part]
	// Ended is set by the provider's End.
	Ended bool
	// Now is the time at the start of the pass.
	Now time.Duration
	// Received is raised by the provider for each packet of the peer's.
	Received uint64

	carrier  Carrier
	extended bool
	requests
	describer Describer
	target    Target
	channel   *offload // nil until there is one
	probed    probe
}

// Init prepares a connection.
func (c *Conn) Init(qp *soft.QP, config rc.Config, carrier Carrier) {
	c.QP, c.carrier, c.extended, c.describer.MTU, c.target.Memory = qp, carrier, config.Extended, config.MTU, &qp.Memory
	c.Machine.Init(config, (*host)(c))
}

// Start implements soft.Conn.
func (c *Conn) Start() {
	c.Now = progress.Now()
	c.Transmit(false)
}

// Reconfigure implements soft.Conn.
func (*Conn) Reconfigure() {}

// Digest follows the packets of a pass, if there were any, and precedes Transmit.
func (c *Conn) Digest(received bool) {
	if c.Machine.Unready() && c.QP.Receive() != nil {
		c.Machine.Ready()
	}
	if received && c.Machine.Midway() {
		c.QP.Watch()
	}
}

// flushesPerPass bounds a pass to about a megabyte.
const flushesPerPass = 16

// Transmit issues and sends what it can, and reports whether anything moved. A lull is as in package rc.
func (c *Conn) Transmit(lull bool) (moved bool) {
	for range flushesPerPass {
		if moved = c.issue() || moved; c.Ended {
			break
		}
		if c.Machine.Transmit(c.Now, lull); c.Ended {
			break
		}
		sent, full := c.carrier.Flush()
		if moved = moved || sent; !full {
			break
		}
	}
	if c.channel != nil && !c.Ended {
		c.channel.offerRoom()
	}
	return moved
}

// Sending reports whether Transmit has more to do before the machine's deadline.
func (c *Conn) Sending() bool { return c.Machine.Pending() || c.unfinished }

// Parting returns what to tell the peer of a connection that has ended.
func Parting[R any](m *rc.Conn[R]) cm.Parting {
	parting := cm.Parting{Known: true}
	if parting.Refusal, parting.Expected = m.Refused(); parting.Refusal == 0 {
		parting.Expected = m.Expected()
	}
	return parting
}

// TakeParting applies the peer's, which stands in for its last ACK or NAK, since that may have been lost.
func TakeParting[R any](now time.Duration, m *rc.Conn[R], parting cm.Parting) {
	if parting.Refusal > ib.SequenceError {
		m.Receive(now, &ib.Packet{Opcode: ib.Acknowledge, PSN: parting.Expected, Syndrome: parting.Refusal}, false)
	} else if parting.Known {
		m.Acknowledge(parting.Expected)
	}
}

// A probe is the counters as the watchdog last saw them.
type probe struct {
	progress, notReady uint64
	expected           uint32
}

// Health is soft.Conn's Probe, but for the hint.
func (c *Conn) Health() soft.Health {
	m := &c.Machine
	now, before := probe{m.Progress(), m.Counters.NotReady, m.Expected()}, c.probed
	c.probed = now
	return soft.Health{
		Waiting: m.Outstanding() > 0 || c.QP.Send.InFlight() > 0 || m.Midway() && !m.Unready(),
		Moved:   now.progress != before.progress,
		// The peer's own requests don't excuse it from answering this end's.
		Heard:   m.Starved() && now.notReady != before.notReady || m.Outstanding() == 0 && now.expected != before.expected,
		Starved: m.Starved(),
	}
}
