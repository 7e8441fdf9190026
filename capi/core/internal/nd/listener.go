package nd

import (
	"context"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

// A Listener hands connection requests to connectors. The adapter's lock guards all of it.
type Listener struct {
	adapter   *Adapter
	ln        *verbs.Listener // from Bind on
	address   netip.AddrPort
	listening bool
	server    *task

	takers   []taker // oldest first
	newTaker chan struct{}
}

type taker struct {
	connector *Connector
	call      Call
}

// NewListener returns a listener, which the caller must release.
func (a *Adapter) NewListener() *Listener {
	a.users.join()
	return &Listener{adapter: a, newTaker: make(chan struct{}, 1)}
}

// Bind takes an address. Clients are refused until Listen.
func (l *Listener) Bind(address netip.AddrPort) Status {
	a := l.adapter
	if status := a.provider.checkBindable(address); status != Success {
		return status
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if l.ln != nil {
		return AddressAlreadyAssociated
	}
	ln, err := a.device.Listen(address.String(), verbs.ListenOptions{})
	if err != nil {
		return a.provider.report(err)
	}
	address = netip.AddrPortFrom(address.Addr(), ln.Addr().Port())
	if !a.provider.reserve(address) {
		a.warn(ln.Close())
		return SharingViolation
	}
	l.ln, l.address = ln, address
	l.server = start(l.serve)
	return Success
}

// Listen starts to take requests. It has no backlog to set, since clients beyond that of verbs wait, and aren't refused.
func (l *Listener) Listen() Status {
	l.adapter.mu.Lock()
	defer l.adapter.mu.Unlock()
	if l.ln == nil || l.listening {
		return InvalidDeviceState
	}
	l.listening = true
	return Success
}

// LocalAddress returns the address and port listened on.
func (l *Listener) LocalAddress() (netip.AddrPort, Status) {
	l.adapter.mu.Lock()
	defer l.adapter.mu.Unlock()
	if !l.listening {
		return netip.AddrPort{}, InvalidDeviceState
	}
	return l.address, Success
}

// NextRequest finishes call when the connector has been given a request.
func (l *Listener) NextRequest(c *Connector, call Call) Status {
	l.adapter.mu.Lock()
	defer l.adapter.mu.Unlock()
	switch {
	case c == nil || c.adapter != l.adapter:
		return InvalidArgument(1)
	case !l.listening:
		return InvalidDeviceState
	case !c.free():
		return ConnectionActive
	case len(l.takers) == maxWaiters:
		return InsufficientResources
	}
	c.begin(awaiting)
	c.listener = l
	call.Begin()
	l.takers = append(l.takers, taker{c, call})
	select {
	case l.newTaker <- struct{}{}:
	default:
	}
	return Pending
}

func (l *Listener) serve(ctx context.Context) {
	for ctx.Err() == nil {
		if request, err := l.ln.Next(ctx); err == nil && !l.deliver(ctx, request) {
			l.adapter.provider.report(request.Reject(nil))
		}
	}
}

// deliver waits for a connector to give a request to, and reports whether it did.
func (l *Listener) deliver(ctx context.Context, request *verbs.ConnRequest) bool {
	for {
		l.adapter.mu.Lock()
		listening, taken := l.listening, len(l.takers) > 0
		if taken {
			t, info := l.takers[0], request.Info()
			l.takers[0], l.takers = taker{}, l.takers[1:]
			c := t.connector
			c.state, c.listener, c.request, c.local, c.peer = requested, nil, request, info.LocalAddr, &info
			t.call.Finish(Success)
		}
		l.adapter.mu.Unlock()
		if taken || !listening {
			return taken
		}
		select {
		case <-l.newTaker:
		case <-ctx.Done():
			return false
		}
	}
}

func (t taker) cancel() {
	t.connector.state, t.connector.listener = idle, nil
	t.call.Finish(Canceled)
}

// withdraw cancels one connector's wait. The caller holds the adapter's lock.
func (l *Listener) withdraw(c *Connector) {
	i := slices.IndexFunc(l.takers, func(t taker) bool { return t.connector == c })
	l.takers[i].cancel()
	l.takers = slices.Delete(l.takers, i, i+1)
}

// Cancel finishes the pending calls with [Canceled].
func (l *Listener) Cancel() {
	l.adapter.mu.Lock()
	defer l.adapter.mu.Unlock()
	for _, t := range l.takers {
		t.cancel()
	}
	l.takers = nil
}

// Release cancels the pending calls, refuses the clients that no connector has, and lets go of the listener.
func (l *Listener) Release() {
	a := l.adapter
	l.Cancel()
	if l.ln != nil {
		l.server.stop()
		a.warn(l.ln.Close())
		a.provider.vacate(l.address)
	}
	a.leave()
}
