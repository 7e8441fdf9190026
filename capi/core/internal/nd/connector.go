package nd

import (
	"context"
	"errors"
	"net/netip"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/verbs"
)

type connectorState uint8

const (
	idle          connectorState = iota
	awaiting                     // a listener is to give it a request
	requested                    // it has one, to accept or reject
	accepting                    // its task is sending the acceptance, or waiting for the peer's CompleteConnect
	connecting                   // its task is asking a listener
	answered                     // the listener has accepted, and CompleteConnect is due
	connected                    // until this end disconnects, whatever the peer does
	disconnecting                // its task is waiting for the peer
	disconnected                 // as good as idle
)

// A Connector makes and ends a connection. The adapter's lock guards all of it.
type Connector struct {
	adapter *Adapter
	state   connectorState
	bound   netip.AddrPort

	listener *Listener          // while awaiting
	request  *verbs.ConnRequest // while requested
	qp       *QueuePair
	task     *task // the latest

	target   netip.Addr // while connecting
	local    netip.AddrPort
	peer     *verbs.ConnInfo // nil until the peer has said something
	over     bool            // the connection has ended, at either end
	watchers waiters
}

// NewConnector returns a connector, which the caller must release.
func (a *Adapter) NewConnector() *Connector {
	a.users.join()
	a.connectors.Add(1)
	return &Connector{adapter: a}
}

func (c *Connector) free() bool { return c.state == idle || c.state == disconnected }

// begin forgets the last connection.
func (c *Connector) begin(state connectorState) {
	c.state, c.local, c.peer, c.over = state, netip.AddrPort{}, nil, false
}

// Bind chooses the address to connect from. Without it the route does, and a port of zero is chosen while connecting.
func (c *Connector) Bind(address netip.AddrPort) Status {
	a := c.adapter
	if status := a.provider.checkBindable(address); status != Success {
		return status
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !c.free():
		return AddressAlreadyAssociated
	case address == c.bound:
		return Success
	case !a.provider.reserve(address):
		return SharingViolation
	}
	a.provider.vacate(c.bound)
	c.bound = address
	return Success
}

// ReadLimits returns how many reads the peer will have outstanding, and how many it serves.
func (c *Connector) ReadLimits() (inbound, outbound uint32, _ Status) {
	c.adapter.mu.Lock()
	defer c.adapter.mu.Unlock()
	if c.peer == nil || c.state == idle {
		return 0, 0, ConnectionInvalid
	}
	limit := c.adapter.limits.Reads
	return uint32(min(c.peer.MaxReads, limit)), uint32(min(c.peer.MaxPeerReads, limit)), Success
}

// PrivateData returns what came with the peer's request, acceptance or rejection. The caller must not change it.
func (c *Connector) PrivateData() ([]byte, Status) {
	c.adapter.mu.Lock()
	defer c.adapter.mu.Unlock()
	if c.peer == nil {
		return nil, ConnectionInvalid
	}
	return c.peer.PrivateData, Success
}

// LocalAddress returns this end's address, from the start of a connection on. A port that the system chooses is zero
// until Connect has finished.
func (c *Connector) LocalAddress() (netip.AddrPort, Status) {
	c.adapter.mu.Lock()
	defer c.adapter.mu.Unlock()
	if c.free() || c.state == awaiting {
		return netip.AddrPort{}, ConnectionInvalid
	}
	if c.state == connecting && c.local.Addr().IsUnspecified() {
		if source, ok := hostaddr.RouteSource(c.target); ok {
			return netip.AddrPortFrom(source, c.local.Port()), Success
		}
	}
	return c.local, Success
}

// PeerAddress returns the other end's address, once it has asked or accepted.
func (c *Connector) PeerAddress() (netip.AddrPort, Status) {
	c.adapter.mu.Lock()
	defer c.adapter.mu.Unlock()
	if c.free() || c.peer == nil {
		return netip.AddrPort{}, ConnectionInvalid
	}
	return c.peer.RemoteAddr, Success
}

// lockAccepted takes the adapter's lock once no Accept is pending, and reports whether it has ended one without a
// connection. One whose peer is ready succeeds, so a program that acts on its first message loses nothing.
func (c *Connector) lockAccepted() (abandoned bool) {
	for c.adapter.mu.Lock(); c.state == accepting; c.adapter.mu.Lock() {
		handshake := c.task
		c.adapter.mu.Unlock()
		handshake.stop()
		abandoned = true
	}
	return abandoned && c.free()
}

// NotifyDisconnect finishes call when the connection has ended, for whatever reason.
func (c *Connector) NotifyDisconnect(call Call) Status {
	c.adapter.mu.Lock()
	defer c.adapter.mu.Unlock()
	if c.state < answered && c.state != accepting {
		return ConnectionInvalid
	}
	status := c.watchers.add(call)
	if c.over {
		c.ended()
	}
	return status
}

func (c *Connector) ended() {
	c.over = true
	c.watchers.finish(Success)
}

// detach parts the connector from its queue pair.
func (c *Connector) detach() {
	if c.qp != nil {
		c.qp.open.Store(false)
		c.qp.connector, c.qp = nil, nil
	}
}

// hangUp ends the connection, if there is one, without waiting for the peer.
func (c *Connector) hangUp() {
	if c.qp != nil {
		c.adapter.warn(c.qp.enter(verbs.StateError))
	}
	c.ended()
	c.detach()
	c.state = disconnected
}

// Disconnect ends the connection, and finishes call once the peer has confirmed, or won't. A write may complete before
// the peer refuses it, and then the call fails with [RemoteError]. An Accept that still waits for the peer is canceled.
func (c *Connector) Disconnect(call Call) Status {
	a := c.adapter
	abandoned := c.lockAccepted()
	defer a.mu.Unlock()
	if c.state != answered && c.state != connected && !abandoned {
		return ConnectionInvalid
	}
	call.Begin()
	if c.qp == nil { // it has been released, or the acceptance abandoned
		c.hangUp()
		call.Finish(Success)
		return Pending
	}
	qp := c.qp
	qp.open.Store(false)
	if qp.qp.Err() == nil {
		qp.explained.Store(true) // its requests are canceled, however the parting goes
	}
	c.state = disconnecting
	c.task = start(func(ctx context.Context) {
		status := a.provider.partingStatus(qp.qp.Disconnect(ctx))
		a.mu.Lock()
		defer a.mu.Unlock()
		c.hangUp()
		call.Finish(status)
	})
	return Pending
}

// partingStatus fails only for a refused access, which no correct program causes and no result may be left to tell of.
// Programs take any failure for their own, so a peer that is slow, or has left with a message on its way, is only logged.
func (p *Provider) partingStatus(err error) Status {
	if fault, ok := errors.AsType[*verbs.QPError](err); ok && fault.Status == verbs.StatusRemoteAccess {
		return p.report(err)
	}
	switch status := statusOf(err); status {
	case Success, Canceled:
		return status
	}
	p.log.Warn("NetworkDirect peer may lack the last messages of a connection", "error", err)
	return Success
}

// Cancel ends the pending calls, with [Canceled] unless they finish first.
func (c *Connector) Cancel() {
	c.adapter.mu.Lock()
	c.watchers.finish(Canceled)
	if c.state == awaiting {
		c.listener.withdraw(c)
	}
	latest := c.task
	c.adapter.mu.Unlock()
	latest.stop()
}

// Release cancels the pending calls, rejects a request that hasn't been answered, ends the connection, and lets go of
// the connector.
func (c *Connector) Release() {
	a := c.adapter
	c.Cancel()
	a.mu.Lock()
	request := c.request
	c.hangUp()
	a.mu.Unlock()
	if request != nil {
		a.provider.report(request.Reject(nil))
	}
	a.provider.vacate(c.bound)
	a.connectors.Add(-1)
	a.leave()
}
