package nd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/verbs"
)

// answerTimeout is long, since the peer's program may take its time to accept, or to complete the connection.
// TCP notices an absent host much sooner.
const answerTimeout = 10 * time.Minute

// An Offer is one end's part in making a connection.
type Offer struct {
	QueuePair *QueuePair
	// The reads that may be outstanding from the peer, and from this end. The adapter's limit applies silently.
	InboundReads, OutboundReads uint32
	PrivateData                 Buffer
}

// A Buffer is bytes of the program's, which may not exist. They are copied during the call.
type Buffer struct {
	Addr uintptr
	Len  uint32
}

func (a *Adapter) privateData(b Buffer) ([]byte, Status) {
	switch {
	case b.Len == 0:
		return nil, Success
	case exceeds(b.Len, a.limits.PrivateData):
		return nil, InvalidBufferSize
	}
	data, err := cmem.Region(b.Addr, uint64(b.Len), false)
	if err != nil {
		return nil, AccessViolation
	}
	return bytes.Clone(data), Success
}

// engage checks an offer, and gives its queue pair to the connector. The caller holds the adapter's lock.
func (c *Connector) engage(o Offer) Status {
	a, qp := c.adapter, o.QueuePair
	switch {
	case qp == nil || qp.adapter != a:
		return InvalidArgument(1)
	case qp.connector != nil:
		return ConnectionActive
	case qp.used:
		return ConnectionInvalid
	}
	limit := uint32(a.limits.Reads)
	reads := verbs.QPAttrs{MaxReads: int(min(o.OutboundReads, limit)), MaxPeerReads: int(min(o.InboundReads, limit))}
	if err := qp.qp.Modify(reads, verbs.AttrMaxReads|verbs.AttrMaxPeerReads); err != nil {
		return a.provider.report(err)
	}
	c.qp, qp.connector = qp, c
	return Success
}

// settle records the outcome of a handshake. The caller holds the adapter's lock.
func (c *Connector) settle(err error, next connectorState) {
	if err != nil {
		c.ended()
		c.detach()
		c.state = idle
		return
	}
	c.state, c.qp.used = next, true
	c.qp.checkEnded() // its event may have come first
}

// Connect asks the listener at address for a connection. After a failure the queue pair is as it was.
func (c *Connector) Connect(address netip.AddrPort, o Offer, call Call) Status {
	a := c.adapter
	data, status := a.privateData(o.PrivateData)
	if status != Success {
		return status
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch addr := address.Addr(); {
	case !c.free():
		return ConnectionActive
	case !addr.IsValid(), addr.IsUnspecified(), addr.IsMulticast(), c.bound.IsValid() && c.bound.Addr().Is4() != addr.Is4():
		return InvalidAddress
	}
	if status := c.engage(o); status != Success {
		return status
	}
	c.begin(connecting)
	if c.local, c.target = c.bound, address.Addr(); !c.bound.IsValid() {
		c.local = wildcardFor(c.target)
	}
	options := verbs.ConnOptions{PrivateData: data, Source: c.bound}
	call.Begin()
	c.task = start(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, a.provider.answerTimeout)
		defer cancel()
		info, err := o.QueuePair.qp.Connect(ctx, address.String(), options)
		status := a.provider.report(err)

		a.mu.Lock()
		defer a.mu.Unlock()
		if rejection, ok := errors.AsType[*verbs.RejectError](err); ok {
			c.peer = &verbs.ConnInfo{PrivateData: rejection.PrivateData}
		} else if err == nil {
			info.MaxPeerReads = int(min(uint32(info.MaxPeerReads), o.OutboundReads))
			c.local, c.peer = info.LocalAddr, &info
		}
		c.settle(err, answered)
		call.Finish(status)
	})
	return Pending
}

func wildcardFor(peer netip.Addr) netip.AddrPort {
	if peer.Is4() {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0)
	}
	return netip.AddrPortFrom(netip.IPv6Unspecified(), 0)
}

// CompleteConnect opens the queue pair for requests once the listener has accepted, and lets the peer's Accept finish. It
// never waits.
func (c *Connector) CompleteConnect() Status {
	c.adapter.mu.Lock()
	defer c.adapter.mu.Unlock()
	if c.state != answered || c.qp == nil {
		return ConnectionInvalid
	}
	c.state = connected
	c.qp.staged.SendReady()
	c.qp.open.Store(true)
	return Success
}

// Accept answers the connector's request with a connection, and finishes call when the peer has completed that.
func (c *Connector) Accept(o Offer, call Call) Status {
	a := c.adapter
	data, status := a.privateData(o.PrivateData)
	if status != Success {
		return status
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case c.free() || c.state == awaiting:
		return ConnectionInvalid
	case c.state != requested:
		return ConnectionActive
	}
	if status := c.engage(o); status != Success {
		return status
	}
	request, options := c.request, verbs.ConnOptions{PrivateData: data}
	c.state, c.request = accepting, nil
	qp, outcome := c.qp, make(chan bool, 1)
	qp.staged.OnReady(func(ready bool) {
		qp.open.Store(ready) // the program may answer a message before it hears of the call's end
		outcome <- ready
	})
	call.Begin()
	c.task = start(func(ctx context.Context) {
		// This only writes the reply. Were it cancelled, that might have left all the same.
		err := request.Accept(context.WithoutCancel(ctx), qp.qp, options)
		sent := err == nil
		if sent {
			err = qp.awaitPeer(ctx, outcome)
		} else {
			_ = request.Reject(nil) // in case it is still unanswered
		}
		status := a.provider.report(err)

		a.mu.Lock()
		defer a.mu.Unlock()
		if sent && err != nil {
			qp.used = true
			c.hangUp()
		} else {
			c.settle(err, connected)
		}
		call.Finish(status)
	})
	return Pending
}

// awaitPeer waits for the outcome of an acceptance that has been sent. One that has already come prevails over ctx.
func (q *QueuePair) awaitPeer(ctx context.Context, outcome <-chan bool) error {
	ctx, cancel := context.WithTimeout(ctx, q.adapter.provider.answerTimeout)
	defer cancel()
	var ready bool
	select {
	case ready = <-outcome:
	case <-ctx.Done():
		if len(outcome) == 0 {
			return fmt.Errorf("wait for the peer's CompleteConnect: %w", ctx.Err())
		}
		ready = <-outcome
	}
	if ready {
		return nil
	}
	err := q.qp.Err()
	if statusOf(err) == IOTimeout {
		return err
	}
	return fmt.Errorf("%w before the peer's CompleteConnect: %w", verbs.ErrDisconnected, err)
}

// Reject turns down the connector's request, or the listener's acceptance. The wire has no message for the latter, so
// the peer's Accept then fails with [ConnectionAborted], and it gets no private data.
func (c *Connector) Reject(privateData Buffer) Status {
	a := c.adapter
	data, status := a.privateData(privateData)
	if status != Success {
		return status
	}
	a.mu.Lock()
	state, request := c.state, c.request
	switch state {
	case answered:
		c.hangUp()
	case requested:
		c.request = nil
		c.begin(idle)
	}
	a.mu.Unlock()

	switch {
	case state != answered && state != requested:
		return ConnectionInvalid
	case state == requested && a.provider.report(request.Reject(data)) != Success:
		return ConnectionAborted
	}
	return Success
}
