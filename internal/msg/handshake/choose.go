package handshake

import (
	"context"
	"errors"
	"fmt"
	"math"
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
		choice.Skipped = append(choice.Skipped, hello.Skip{Transport: name, Reason: hello.Printable(reason, math.MaxInt)})
	}
	for _, t := range d.config.Transports {
		if d.config.inReserve(t) && d.routeOf(t) < 0 {
			continue
		}
		var reason string
		if chosen, reason = d.try(ctx, t); chosen != nil {
			choice.Route, choice.Transport, choice.TagOffload = uint8(d.routeOf(t)), t.Name, t.Device.Capabilities().TagOffload
			choice.Landmark = t.landmark()
			break
		}
		skip(t.Name, reason)
	}
	for i, route := range d.offer.Routes[:min(int(choice.Route), len(d.offer.Routes)-1)] {
		if !slices.ContainsFunc(d.config.Transports, func(t *Transport) bool { return t.Name == route.Transport || d.routeOf(t) == i }) {
			skip(route.Transport, "the dialer doesn't have it")
		}
	}
	return chosen, choice
}

// try returns a link on a transport, or why there is none.
func (d *dialing) try(ctx context.Context, t *Transport) (_ *link, reason string) {
	if reason = d.obstacle(t); reason != "" {
		return nil, reason
	}
	index, first := d.routeOf(t), d.config.first()
	if d.isFirst(t, index) {
		return d.first, ""
	}
	route, peer := &d.offer.Routes[index], d.info.RemoteAddr.Addr()
	adapter := route.Adapter || t.isAdapter()
	if adapter { // whose network may be another than the port's
		peer = d.addressOf(route).Addr()
	}
	if _, reason = reach(t, peer, dialer); reason != "" {
		return nil, reason
	}
	timeout, doubtful := joinTimeout, false
	switch {
	case d.obstacle(first) != "" || !d.isFirst(first, d.routeOf(first)):
		timeout = lastJoinTimeout
	case d.translated() && !adapter:
		timeout, doubtful = doubtfulJoinTimeout, true
	}
	l, err := newLink(d.config, t)
	if err != nil {
		return nil, fmt.Sprintf("the dialer can't use it: %v", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, verbs.ErrTimeout)
	defer cancel()
	if err = d.join(ctx, l, route); err == nil {
		return l, ""
	}
	switch l.abandon(); {
	case errors.Is(err, errAtLimit):
		return nil, err.Error()
	case !adapter && errors.Is(err, verbs.ErrRefused), doubtful && errors.Is(err, verbs.ErrTimeout):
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

var (
	errStranger    = errors.New("what answers at the offered address isn't this listener")
	errUnavailable = errors.New("the listener can't accept; see its log")
	// A rejection has no room for the listener's own words.
	errAtLimit = errors.New("the listener is at a limit, most likely that on locked memory; raise it there with ulimit -l, or see its log")
)

// addressOf returns a route's address as this end names it.
func (d *dialing) addressOf(route *hello.Route) netip.AddrPort {
	if host := route.Address.Addr(); host.IsLinkLocalUnicast() {
		return netip.AddrPortFrom(host.WithZone(d.info.RemoteAddr.Addr().Zone()), route.Address.Port())
	}
	return route.Address
}

// join connects a link by a route, checks who answered, and knocks.
func (d *dialing) join(ctx context.Context, l *link, route *hello.Route) error {
	if err := l.needBuffer(); err != nil {
		return err
	}
	branch := d.transcript
	info, err := l.conn.QP.Connect(ctx, d.addressOf(route).String(), verbs.ConnOptions{PrivateData: branch.sign(dialer, hello.Join{Ticket: route.Ticket}.Append(nil))})
	if rejection, rejected := errors.AsType[*verbs.RejectError](err); rejected {
		return explainRejectedJoin(rejection.PrivateData)
	}
	if err != nil {
		return err
	}
	branch.bind(info)
	welcome, ok := branch.verify(listener, unpadded(info.PrivateData, hello.KindWelcome.Append(nil)))
	if !ok || hello.KindWelcome.Check(welcome) != nil {
		return errStranger
	}
	return l.send(ctx, hello.KindKnock.Append(nil))
}

func explainRejectedJoin(privateData []byte) error {
	switch refusal, _ := hello.ParseRefusal(privateData); refusal.Cause { // a malformed one has no cause
	case hello.AtLimit:
		return errAtLimit
	case hello.Unavailable:
		return errUnavailable
	default:
		return errStranger
	}
}
