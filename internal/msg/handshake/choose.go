package handshake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// joinTimeout bounds the try of one better transport.
	joinTimeout = 3 * time.Second
	// lastJoinTimeout does so if the port's own transport is ruled out, since giving up would
	// then lose the client. It is the listener's patience.
	lastJoinTimeout = 10 * time.Second
	// doubtfulJoinTimeout does so if the first connection passes through a proxy or an
	// address translator. A listener that seems near may then be far, and package verbs
	// would retry the refusal for half a second.
	doubtfulJoinTimeout = 30 * time.Millisecond
)

// choose returns a link on the best transport that works, or nil, and the choice that
// says so.
func (d *dialing) choose(ctx context.Context) (chosen *link, choice hello.Choice) {
	choice = hello.Choice{Terms: hello.Terms(d.config.Terms), Route: hello.NoRoute}
	skip := func(name, reason string) {
		choice.Skipped = append(choice.Skipped, hello.Skip{Transport: name, Reason: hello.Printable(reason, hello.MaxReason)})
	}
	for _, t := range d.config.Transports {
		if d.config.inReserve(t) && d.routeOf(t) < 0 {
			continue
		}
		var reason string
		if chosen, reason = d.try(ctx, t); chosen != nil {
			choice.Route, choice.TagOffload = uint8(d.routeOf(t)), t.Device.Capabilities().TagOffload
			break
		}
		skip(t.Name, reason)
	}
	for _, route := range d.offer.Routes[:min(int(choice.Route), len(d.offer.Routes)-1)] {
		if !slices.ContainsFunc(d.config.Transports, func(t *Transport) bool { return t.Name == route.Transport }) {
			skip(route.Transport, "the dialer doesn't have it")
		}
	}
	return chosen, choice
}

// routeOf returns the index of a transport's route in the offer, or -1.
func (d *dialing) routeOf(t *Transport) int {
	last := len(d.offer.Routes) - 1
	if t == d.config.first() {
		return last
	}
	return slices.IndexFunc(d.offer.Routes[:last], func(route hello.Route) bool { return route.Transport == t.Name })
}

// obstacle says why the ends' configurations rule a transport out, or is empty.
func (d *dialing) obstacle(t *Transport) string {
	own, index := d.config.obstacle(t, dialer), d.routeOf(t)
	if own != "" || index < 0 {
		return cmp.Or(own, "the listener doesn't have it")
	}
	switch route := &d.offer.Routes[index]; {
	case route.Obstacle != "":
		return route.Obstacle
	case d.config.Confidential && !route.Confidential:
		return inClear(dialer)
	case d.offer.Confidential && !t.Device.Capabilities().Confidential:
		return inClear(listener)
	}
	return ""
}

// try returns a link on a transport, or why there is none.
func (d *dialing) try(ctx context.Context, t *Transport) (_ *link, reason string) {
	if reason = d.obstacle(t); reason != "" {
		return nil, reason
	}
	if t == d.config.first() {
		return d.first, ""
	}
	if _, reason = reach(t, d.info.RemoteAddr.Addr(), dialer); reason != "" {
		return nil, reason
	}
	timeout, doubtful := joinTimeout, false
	switch {
	case d.obstacle(d.config.first()) != "":
		timeout = lastJoinTimeout
	case d.translated():
		timeout, doubtful = doubtfulJoinTimeout, true
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, verbs.ErrTimeout)
	defer cancel()
	l, err := newLink(d.config, t)
	if err == nil {
		if err = d.join(ctx, l, &d.offer.Routes[d.routeOf(t)]); err == nil {
			return l, ""
		}
		l.close()
	}
	if errors.Is(err, verbs.ErrRefused) || doubtful && errors.Is(err, verbs.ErrTimeout) {
		return nil, "the listener doesn't answer on it, and may be on another host or in another network namespace"
	}
	return nil, fmt.Sprintf("the dialer can't connect on it: %v", err)
}

// reach returns this end's address on a transport that leads to peer, or why there is none.
func reach(t *Transport, peer netip.Addr, self role) (_ netip.Addr, reason string) {
	addresses, err := t.Device.Addresses(peer)
	if err != nil {
		return netip.Addr{}, fmt.Sprintf("the %s can't list its addresses: %v", self, err)
	}
	if len(addresses) == 0 {
		return netip.Addr{}, fmt.Sprintf("it doesn't reach from the %s to %v", self, peer)
	}
	return addresses[0], ""
}

// translated reports whether the ends disagree on the first connection's addresses.
func (d *dialing) translated() bool {
	same := func(offered, own netip.AddrPort) bool {
		return offered == netip.AddrPortFrom(own.Addr().WithZone(""), own.Port())
	}
	return !same(d.offer.Dialer, d.info.LocalAddr) || !same(d.offer.Listener, d.info.RemoteAddr)
}

var errStranger = errors.New("what answers at the offered address isn't this listener")

// join connects a link by a route, and checks who answered.
func (d *dialing) join(ctx context.Context, l *link, route *hello.Route) error {
	address := route.Address
	if host := address.Addr(); host.IsLinkLocalUnicast() {
		address = netip.AddrPortFrom(host.WithZone(d.info.RemoteAddr.Addr().Zone()), address.Port())
	}
	branch := d.transcript
	info, err := l.conn.QP.Connect(ctx, address.String(), verbs.ConnOptions{PrivateData: branch.sign(dialer, hello.Join{Ticket: route.Ticket}.Append(nil))})
	if _, rejected := errors.AsType[*verbs.RejectError](err); rejected {
		return errStranger
	}
	if err != nil {
		return err
	}
	branch.bind(info)
	if welcome, ok := branch.verify(listener, info.PrivateData); !ok || hello.KindWelcome.Check(welcome) != nil {
		return errStranger
	}
	return nil
}
