package iwarp

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

func (e *end) staged() driver.Staged { return driver.Behind(e.qp).(driver.Staged) }

// holding returns a responder that has asked e for rtr, which e holds back.
func (e *end) holding(rtr mpa.RTR) *peer {
	e.t.Helper()
	e.staged().HoldReady()
	p, _, _, err := e.connect((&mpa.Startup{Reply: true, Revision: 2, Enhanced: true, IRD: 16, PeerToPeer: rtr != 0, RTR: rtr}).Append(nil))
	rig.Check(e.t, err)
	return p
}

func TestReadyMessageIsHeld(t *testing.T) {
	for rtr, opcode := range map[mpa.RTR]rdmap.Opcode{mpa.RTRWrite: rdmap.Write, mpa.RTRRead: rdmap.ReadRequest} {
		e := newEnd(t, Options{})
		p := e.holding(rtr)
		_, err := e.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend}})
		rig.Check(t, err)
		p.expectSilence()
		e.staged().SendReady()
		p.expect(opcode)
		p.expect(rdmap.Send)
		e.staged().SendReady()
		p.expectSilence()
		p.hangUp()
	}
}

func TestNothingIsHeldWithoutPeerToPeerMode(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.holding(0)
	e.staged().SendReady()
	_, err := e.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend}})
	rig.Check(t, err)
	p.expect(rdmap.Send)
}

func TestHeldMessagePrecedesAResponse(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.holding(mpa.RTRWrite)
	p.send(p.read(verbs.Remote{}, 0))
	p.expect(rdmap.Write)
	p.expect(rdmap.ReadResponse)
	e.staged().SendReady()
	p.expectSilence()
}

func TestHeldMessageIsNotSentInParting(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.holding(mpa.RTRWrite)
	rig.Check(t, e.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState))
	e.staged().SendReady()
	p.expectEnd()
}

func TestResponderTellsWhetherThePeerGotReady(t *testing.T) {
	write := taggedSegment(rdmap.Write, verbs.Remote{}, nil)
	for name, c := range map[string]struct {
		rtr   mpa.RTR
		act   func(*peer)
		ready bool
	}{
		"no such mode": {0, func(*peer) {}, true},
		"write":        {mpa.RTRWrite, func(p *peer) { p.send(write) }, true},
		"read":         {mpa.RTRRead, func(p *peer) { p.send(p.read(verbs.Remote{}, 0)) }, true},
		"send":         {mpa.RTRSend, func(p *peer) { p.send(p.message(rdmap.Send, nil)) }, true},
		"close":        {mpa.RTRWrite, (*peer).hangUp, false},
		"terminate":    {mpa.RTRWrite, func(p *peer) { p.send(p.terminate(rdmap.Termination{Cause: rdmap.NoMatchingRTR})) }, false},
		"bad frame":    {mpa.RTRSend, func(p *peer) { p.send(p.message(rdmap.Send, nil).with(func(h *ddp.Header) { h.MSN++ })) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			e, told := newEnd(t, Options{}), make(chan bool, 2)
			e.staged().OnReady(func(ready bool) { told <- ready })
			p, _, _ := e.accept((&mpa.Startup{Revision: 2, Enhanced: true, IRD: 1, ORD: 1, PeerToPeer: c.rtr != 0, RTR: c.rtr}).Append(nil))
			if early := len(told) > 0; early != (c.rtr == 0) {
				t.Fatalf("told before any frame: %v", early)
			}
			c.act(p)
			select {
			case ready := <-told:
				if ready != c.ready {
					t.Errorf("ready is %v", ready)
				}
			case <-time.After(testPatience):
				t.Fatal("never told")
			}
			if rig.Check(t, e.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState)); len(told) > 0 {
				t.Error("told twice")
			}
		})
	}
}
