package iwarp

import (
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
)

// This file is the last step of a handshake in MPA's peer-to-peer mode: the initiator's ready-to-receive message.

var _ driver.Staged = (*qp)(nil)

// staging is what a program has asked of that step, through driver.Staged.
type staging struct {
	holds   bool
	onReady func(ready bool)
}

func (q *qp) HoldReady() { q.staging.holds = true }

func (q *qp) OnReady(tell func(ready bool)) { q.staging.onReady = tell }

func (q *qp) SendReady() {
	q.Link.Lock()
	defer q.Link.Release()
	if c, ok := q.Conn().(*conn); ok && c.held != 0 {
		c.addHeld()
		c.transmit()
	}
}

// stage prepares a new connection for its first frame.
func (c *conn) stage(agreed terms, asked staging) {
	switch {
	case !agreed.initiator:
		if c.onReady = asked.onReady; agreed.rtr == 0 {
			c.tellReady(true) // the peer may have nothing to say for long
		}
	case agreed.rtr != 0:
		if c.held, c.muted = agreed.rtr, true; !asked.holds {
			c.addHeld()
		}
	}
}

// addHeld puts the ready-to-receive message in the outbox, if that is still to be done.
func (c *conn) addHeld() {
	switch c.held {
	case mpa.RTRWrite:
		c.out.add(&greetingHeader, nil)
	case mpa.RTRRead:
		c.readNothing()
	}
	c.held, c.muted = 0, false
}

// parseFirstHeader is parseHeader for the frame that lets this end transmit.
func (c *conn) parseFirstHeader(b []byte, ulpdu int) bool {
	c.addHeld() // if a responder hasn't waited for it, it must still precede any response
	ok := c.parseHeader(b, ulpdu)
	f := &c.in.frame
	if ok && f.opcode != rdmap.Terminate {
		c.tellReady(true)
	}
	if f.opcode != rdmap.Send || f.length > 0 || !f.header.Last {
		c.rtr &^= mpa.RTRSend // the initiator has left it out, so a later empty send is the program's
	}
	return ok
}

func (c *conn) tellReady(ready bool) {
	if tell := c.onReady; tell != nil {
		c.onReady = nil
		tell(ready)
	}
}
