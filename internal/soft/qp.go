package soft

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/region"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A Conn is a provider's connection. Its methods are called by the owner of its
// queue pair's Link, and never block.
type Conn interface {
	progress.Engine
	// Post queues requests, starts what it can, and returns how many it took. It
	// stops after a request during which the connection ends.
	Post([]verbs.SendRequest) int
	// Start starts what it can of the requests that the queue pair has queued itself.
	Start()
	// Probe reports on the time since the last Probe.
	Probe() Health
	// Reconfigure applies a change of the queue pair's attributes.
	Reconfigure()
	// End is the last call. The cause is nil if this end is disconnecting. Once End
	// returns, the requests' memory goes back to the program.
	End(cause error) Farewell
}

// A QP implements driver.QP, but for Address and Connect. The methods beyond that
// interface, and the exported fields, are for the owner of Link, unless noted.
type QP struct {
	Link progress.Link
	// Send holds the requests for the Conn to carry out.
	Send workq.Send
	// Memory resolves keys.
	Memory region.View
	// Attrs is changed only by this package.
	Attrs verbs.QPAttrs
	// Inlet, if set, takes every incoming message in place of the receives.
	Inlet *channel.Inlet

	offload  *Offload
	conn     Conn
	recv     workq.Recv // with an srq, only the receive being filled
	starved  bool       // the Conn has found no receive
	closed   bool
	watchdog watchdog

	srq         *srq
	awaitsSRQ   bool // guarded by the srq's lock, as is nextStarved
	nextStarved *QP

	device  *Device
	number  uint32
	notify  driver.Notifier
	quiesce func()
	err     error
	socket  *sys.Socket
	parting *parting
	// session lasts from the start of a connection made out of band to its end.
	session    context.Context
	endSession context.CancelFunc
	// outlivesPeer is set by OutlivePeer.
	outlivesPeer bool

	// Type doesn't change, and anybody may read it.
	Type   verbs.QPType
	header [verbs.GRHSize]byte // of a datagram that is scattered
}

var defaultAttrs = verbs.QPAttrs{
	Access:       verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic,
	MaxReads:     32,
	MaxPeerReads: 32,
	Timeout:      30 * time.Second,
}

func (qp *QP) resetAttrs() {
	if qp.Attrs = defaultAttrs; qp.Type == verbs.Datagram {
		qp.Attrs = verbs.QPAttrs{QKey: defaultQKey}
	}
}

func (p *pd) NewQP(options verbs.QPOptions, send, recv driver.CQ, shared driver.SRQ, notify driver.Notifier) (driver.QP, error) {
	d := p.device
	qp := &QP{device: d, notify: notify, Type: options.Type, Send: workq.NewSend(options, MaxReads)}
	qp.resetAttrs()
	qp.Attrs.State = verbs.StateInit
	if shared == nil {
		qp.recv = workq.NewRecv(options.RecvDepth, options.RecvPieces)
	} else {
		qp.srq = shared.(*srq)
		qp.recv = workq.NewRecv(1, qp.srq.pieces)
	}
	qp.quiesce = func() { qp.Link.StepAside(func() { d.quiesce(region.Everybody) }) }
	qp.watchdog.timer = time.AfterFunc(math.MaxInt64, qp.checkHealth)
	qp.number = d.addQP(qp)

	qp.Link.Lock() // the device's tasks can see it from here on
	defer qp.Link.Unlock()
	qp.Memory = d.regions.View(p.domain, qp.number)
	qp.Memory.Rights = qp.Attrs.Access
	qp.Link.Init(d.monitor, qp.number, &send.(*cq).Group, &recv.(*cq).Group)
	return d.config.WrapQP(qp), nil
}

// Number implements driver.QP.
func (qp *QP) Number() uint32 { return qp.number }

// PostSend implements driver.QP.
func (qp *QP) PostSend(requests []verbs.SendRequest) (posted int, err error) {
	if !qp.Link.TryLock() {
		qp.Link.Lock()
	}
	if qp.conn != nil && qp.Attrs.State == verbs.StateReadyToSend && !qp.Link.Outlet.SendCQ.Overfull() {
		posted = qp.conn.Post(requests)
		if qp.conn != nil {
			if qp.Watch(); qp.Link.Tidy() {
				qp.Link.Unlock()
			} else {
				qp.Link.Release()
			}
			return posted, fullUnless(posted == len(requests))
		}
	}
	more, err := qp.queue(requests[posted:])
	qp.Link.Release()
	return posted + more, err
}

// PostPatterned implements driver.Patterned. Such requests take none of a Conn's shortcuts.
func (qp *QP) PostPatterned(requests []verbs.SendRequest) (int, error) {
	qp.Link.Lock()
	defer qp.Link.Release()
	posted, err := qp.queue(requests)
	if qp.conn != nil {
		qp.conn.Start()
	}
	return posted, err
}

func (qp *QP) queue(requests []verbs.SendRequest) (int, error) {
	out := &qp.Link.Outlet
	if err := qp.checkPost(verbs.StateReadyToSend, out.SendCQ, len(requests)); err != nil {
		return 0, err
	}
	for i := range requests {
		if !qp.Send.Post(&requests[i]) {
			return i, verbs.ErrQueueFull
		}
		if qp.Attrs.State == verbs.StateError {
			qp.Send.Flush(out)
		} else {
			qp.runAlone()
		}
	}
	return len(requests), nil
}

func (qp *QP) checkPost(least verbs.State, queue *workq.Completions, count int) error {
	switch {
	case qp.closed:
		return verbs.ErrClosed
	case count == 0:
		return nil
	case qp.Attrs.State < least:
		return fmt.Errorf("%w: the queue pair is in %q, and takes these from %q on", verbs.ErrState, qp.Attrs.State, least)
	case queue.Overfull():
		return verbs.ErrQueueFull
	}
	return nil
}

func fullUnless(fitted bool) error {
	if fitted {
		return nil
	}
	return verbs.ErrQueueFull
}

// PostRecv implements driver.QP.
func (qp *QP) PostRecv(requests []verbs.RecvRequest) (posted int, err error) {
	if !qp.Link.TryLock() {
		qp.Link.Lock()
	}
	if qp.conn == nil || qp.starved || qp.Link.Outlet.RecvCQ.Overfull() {
		return qp.postRecvAndRelease(requests)
	}
	posted = qp.recv.Post(requests)
	qp.Link.Unlock()
	return posted, fullUnless(posted == len(requests))
}

func (qp *QP) postRecvAndRelease(requests []verbs.RecvRequest) (posted int, err error) {
	defer qp.Link.Release()
	if err := qp.checkPost(verbs.StateInit, qp.Link.Outlet.RecvCQ, len(requests)); err != nil {
		return 0, err
	}
	posted = qp.recv.Post(requests)
	if qp.Attrs.State == verbs.StateError {
		qp.recv.Flush(&qp.Link.Outlet)
	}
	qp.resume()
	return posted, fullUnless(posted == len(requests))
}

// resume delivers a message that was waiting for a receive.
func (qp *QP) resume() {
	if qp.starved && qp.conn != nil {
		qp.starved = false
		qp.conn.Advance()
	}
}

// Receive returns the receive for the current message, or nil if none is posted.
// It returns the same one until Received is called.
func (qp *QP) Receive() *workq.Receive {
	if qp.recv.Len() == 0 && !qp.resupply() {
		return nil
	}
	return qp.recv.At(0)
}

func (qp *QP) resupply() bool {
	qp.starved = qp.srq == nil || !qp.srq.supply(qp)
	return !qp.starved
}

// Received completes the current receive. The caller may add to the completion
// until it next calls the queue pair.
func (qp *QP) Received(op verbs.Op, length int, solicited bool) *verbs.Completion {
	c := qp.Link.Outlet.Add(qp.Link.Outlet.RecvCQ, qp.recv.Pop().ID, op, length)
	c.Solicited = solicited
	return c
}

// Receives returns the next few receives that are at hand, for a Conn that completes
// many at once. It fills the Outlet's Vacant places itself, and then calls Consume.
func (qp *QP) Receives() []workq.Receive { return qp.recv.Front() }

// Consume completes the first n of Receives.
func (qp *QP) Consume(n int) {
	qp.recv.Drop(n)
	qp.Link.Outlet.Extend(qp.Link.Outlet.RecvCQ, n)
}

// Retire completes the requests that are done once the Conn's stream has reached
// mark, and reports whether there were any.
func (qp *QP) Retire(mark uint64) bool {
	retired := qp.Send.Retire(mark, &qp.Link.Outlet)
	if retired && qp.Inlet != nil {
		qp.Link.Unsettled = true
	}
	return retired
}

// Conn returns the connection, or nil.
func (qp *QP) Conn() Conn { return qp.conn }
