package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// lookupTimeout bounds the kernel's search for a neighbour or a path.
const lookupTimeout = 5 * time.Second

// parseAddress resolves a "host:port". An empty host gives no addresses.
func parseAddress(ctx context.Context, address string) (_ []netip.Addr, port uint16, _ error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: %w; give HOST:PORT", verbs.ErrInvalid, err)
	}
	number, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, 0, fmt.Errorf("%w: the port is %q, but must be a number up to 65535", verbs.ErrInvalid, service)
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}, uint16(number), nil
	} else if host == "" {
		return nil, uint16(number), nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	return addrs, uint16(number), err
}

// abandonable runs a call that ignores contexts. If ctx ends first, it returns at once, and abandon runs
// when the call has returned.
func abandonable(ctx context.Context, call func() error, abandon func()) (abandoned bool, _ error) {
	result, unwanted := make(chan error), make(chan struct{})
	go func() {
		select {
		case result <- call():
		case <-unwanted:
			abandon()
		}
	}()
	select {
	case err := <-result:
		return false, err
	case <-ctx.Done():
		close(unwanted)
		return true, ctx.Err()
	}
}

// dial returns an endpoint that has a route through this adapter to the first of an address's hosts that
// has one. The source is the chosen one, if that is valid.
func (d *device) dial(ctx context.Context, chosen netip.Addr, address string, service verbs.QPType) (_ *endpoint, first error) {
	hosts, port, err := parseAddress(ctx, address)
	if err != nil {
		return nil, err
	}
	if len(hosts) == 0 {
		if hosts, err = d.Addresses(netip.Addr{}); err != nil || len(hosts) == 0 {
			return nil, cmp.Or(err, d.errNoAddress())
		}
	}
	for _, host := range hosts {
		dest := netip.AddrPortFrom(host, port)
		e, err := d.route(ctx, chosen, dest, service)
		// Adapters can share an interface, or a subnet.
		if _, astray := errors.AsType[astrayError](err); astray && !chosen.IsValid() {
			if source, found := d.ownAddr(host); found && !host.IsLoopback() {
				if e, again := d.route(ctx, source, dest, service); again == nil {
					return e, nil
				}
			}
		}
		if err == nil {
			return e, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// An astrayError means that a route leads through another adapter.
type astrayError struct{ error }

func (e astrayError) Unwrap() error { return e.error }

// searches bounds the process's searches for routes, each of which holds a thread if ibacm hangs.
var searches = make(chan struct{}, 256)

func (d *device) route(ctx context.Context, source netip.Addr, dest netip.AddrPort, service verbs.QPType) (*endpoint, error) {
	select {
	case searches <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	e, err := d.newEndpoint(service)
	if err != nil {
		<-searches
		return nil, err
	}
	// The search holds only the endpoint, so the device can be closed when it has been abandoned.
	abandoned, err := abandonable(ctx, func() error {
		defer func() { <-searches }()
		return e.findRoute(ctx, source, dest, service)
	}, e.close)
	if abandoned {
		return nil, err
	}
	if err == nil {
		err = d.checkRoute(e)
	} else if errno, failed := errors.AsType[syscall.Errno](err); failed {
		err = d.errUnreachable(dest.Addr(), errno)
	}
	if err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (e *endpoint) findRoute(ctx context.Context, source netip.Addr, dest netip.AddrPort, service verbs.QPType) error {
	route, err := ibv.LookUp(source, dest, spaceOf(service))
	if err == nil {
		err = e.id.ResolveAddr(route.Source, dest, lookupTimeout)
	}
	if err == nil {
		err = e.expect(ctx, ibv.CMAddrResolved)
	}
	if err != nil {
		return err
	}
	if !e.onAdapter() {
		return astrayError{fmt.Errorf("%w: the route to %v leads through %s, not %s; open that adapter",
			verbs.ErrInvalid, dest.Addr(), e.adapter(), e.manager.device.name)}
	}
	if err := e.id.ResolveRoute(route, lookupTimeout); err != nil {
		return err
	}
	return e.expect(ctx, ibv.CMRouteResolved)
}

// expect waits for an event, and returns the errno of any other.
func (e *endpoint) expect(ctx context.Context, wanted uint32) error {
	event, err := e.await(ctx)
	if err == nil && event.Type != wanted {
		return errnoOf(event)
	}
	return err
}

func errnoOf(event ibv.CMEvent) syscall.Errno {
	if event.Status < 0 {
		return syscall.Errno(-event.Status)
	}
	return syscall.EPROTO
}

// checkRoute holds an endpoint's route against the port's state and the options.
func (d *device) checkRoute(e *endpoint) error {
	if attr, err := d.context.QueryPort(e.id.Port); err == nil && attr.State < ibv.PortActive {
		return d.errPortDown(e.id.Port)
	}
	if key := d.options.PartitionKey; key != 0 && !d.iwarp && key|fullMember != e.id.Partition()|fullMember {
		return fmt.Errorf("%w: %v is in partition %#04x, not %#04x; use the addresses of that partition's interfaces "+
			"(as root, ip link add link ib0 type ipoib pkey %#04[4]x)", verbs.ErrInvalid, e.id.LocalAddr().Addr(), e.id.Partition(), key)
	}
	return nil
}

func (d *device) Addresses(peer netip.Addr) ([]netip.Addr, error) {
	d.life.RLock()
	defer d.life.RUnlock()
	if d.closed {
		return nil, verbs.ErrClosed
	}
	addrs, err := hostaddr.Advertisable(peer)
	if err == nil {
		_, err = d.needManager()
	}
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(addrs, func(addr netip.Addr) bool { return !d.has(addr) }), nil
}

// has reports whether an address of this host belongs to the adapter.
func (d *device) has(addr netip.Addr) bool {
	e, err := d.newEndpoint(verbs.Reliable)
	if err != nil {
		return false
	}
	defer e.close()
	return e.id.Bind(netip.AddrPortFrom(addr, 0)) == nil && e.onAdapter()
}

// ownAddr returns the adapter's best address of the same family as like.
func (d *device) ownAddr(like netip.Addr) (_ netip.Addr, found bool) {
	addrs, _ := d.Addresses(netip.Addr{})
	if d.options.Addr.IsValid() {
		addrs = slices.Insert(addrs, 0, d.options.Addr)
	}
	for _, addr := range addrs {
		if addr.Is4() == like.Is4() {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

func (d *device) errNoAddress() error {
	return fmt.Errorf("%w: %s has no IP address for this; give its interface one with ip addr add, as root (rdma link names it)",
		verbs.ErrInvalid, d.name)
}
