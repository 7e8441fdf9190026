//go:build linux

package roce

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

	"github.com/darter-rdma/darter/internal/cm"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// resolve returns the addresses of a "host:port" that the device could use, at least one. If the host is
// empty or unspecified, that is the device's own, or else unspecified.
func (d *device) resolve(ctx context.Context, address string) (hosts []netip.Addr, _ uint16, _ error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, 0, soft.Classify(err)
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service) // rdma_cm's ports are named as TCP's
	if err != nil {
		return nil, 0, soft.Classify(err)
	}
	if literal, err := netip.ParseAddr(cmp.Or(host, "::")); err == nil {
		hosts = []netip.Addr{literal}
	} else if hosts, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
		return nil, 0, err
	}
	own := d.options.Addr
	for i, host := range hosts {
		if hosts[i] = d.canonical(host); hosts[i].IsUnspecified() && own.IsValid() {
			hosts[i] = d.canonical(own)
		}
	}
	hosts = slices.DeleteFunc(hosts, func(host netip.Addr) bool { return host.IsMulticast() || own.IsValid() && host.Is4() != own.Is4() })
	switch {
	case len(hosts) > 0:
		return hosts, uint16(port), nil
	case own.IsValid():
		return nil, 0, fmt.Errorf("%w: %q is no host in the family of the device's address, %v; give one, or change Options.Addr or DARTER_ROCE_ADDR",
			verbs.ErrInvalid, host, own)
	}
	return nil, 0, fmt.Errorf("%w: %q is a group; give the address of a host", verbs.ErrInvalid, host)
}

// canonical returns an address as the socket reports it: unmapped, and with an interface's name if it needs one.
func (d *device) canonical(addr netip.Addr) netip.Addr {
	if addr = addr.Unmap(); !addr.IsLinkLocalUnicast() {
		return addr.WithZone("")
	}
	zone := cmp.Or(addr.Zone(), d.options.Addr.Zone())
	if index, err := strconv.Atoi(zone); err == nil {
		if link, err := net.InterfaceByIndex(index); err == nil {
			zone = link.Name
		}
	}
	return addr.WithZone(zone)
}

func (q *qp) Connect(ctx context.Context, address string, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	return tryHosts(ctx, q.device, address, func(remote netip.AddrPort, share time.Duration) (verbs.ConnInfo, bool, error) {
		return q.dial(ctx, remote, share, options)
	})
}

// tryHosts dials the host's addresses in turn, each with a share of the time, and reports on the first.
func tryHosts[T any](ctx context.Context, d *device, address string, dial func(netip.AddrPort, time.Duration) (T, bool, error)) (none T, _ error) {
	hosts, port, err := d.resolve(ctx, address)
	if err != nil {
		return none, err
	}
	var first error
	for i, host := range hosts {
		if host.IsUnspecified() {
			host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		var share time.Duration
		if deadline, ok := ctx.Deadline(); ok && i < len(hosts)-1 {
			share = time.Until(deadline) / time.Duration(len(hosts)-i)
		}
		info, found, err := dial(netip.AddrPortFrom(host, port), share)
		if found {
			return info, err
		}
		if first == nil || errors.Is(err, verbs.ErrRefused) && !errors.Is(first, verbs.ErrRefused) {
			first = err
		}
		if ctx.Err() != nil {
			break
		}
	}
	return none, first
}

// origin returns where a request comes from, as rdma_cm names it, and the MTU from there. The port only labels it.
func (d *device) origin(p *port, source, remote netip.AddrPort) (_ netip.AddrPort, mtu int, _ error) {
	local, own := d.canonical(source.Addr()), d.canonical(d.options.Addr)
	if local.IsValid() && own.IsValid() && local != own {
		return netip.AddrPort{}, 0, errOnlyAddress(own)
	}
	local, mtu, err := d.routeTo(local, remote)
	return netip.AddrPortFrom(local, cmp.Or(source.Port(), p.number)), mtu, soft.Classify(err)
}

func errOnlyAddress(own netip.Addr) error {
	return fmt.Errorf("%w: the device has only the address %v; give that, or change Options.Addr or DARTER_ROCE_ADDR", verbs.ErrInvalid, own)
}

// PrivateRoom implements driver.Roomy.
func (*device) PrivateRoom() (acceptance, rejection, serviceRequest, serviceAnswer int) {
	return wire.REP.PrivateSize(), wire.REJ.PrivateSize(), wire.SIDRREQ.PrivateSize() - wire.IPHeaderSize, wire.SIDRREP.PrivateSize()
}

var _ driver.Roomy = (*device)(nil)

// dial asks at one address, and reports whether it found a listener. If share is set, it bears silence no longer.
func (q *qp) dial(ctx context.Context, remote netip.AddrPort, share time.Duration, options verbs.ConnOptions) (_ verbs.ConnInfo, found bool, _ error) {
	m := q.device.manager
	p, err := q.device.needPort()
	if err != nil {
		return verbs.ConnInfo{}, false, err
	}
	local, mtu, err := q.device.origin(p, options.Source, remote)
	if err != nil {
		return verbs.ConnInfo{}, false, err
	}
	s, own := m.newSession(p), termsOf(q, options)
	s.managed, err = m.machine.Dial(m.lock(p), s, local, remote, mtu, own)
	if m.unlock(); err != nil {
		return verbs.ConnInfo{}, false, fmt.Errorf("%w: the device has %d connections, with those that are being made or ended", verbs.ErrLimit, cm.MaxConns)
	}
	if found, err := s.awaitAcceptance(ctx, share); err != nil {
		return verbs.ConnInfo{}, found, err
	}
	return s.info(), true, s.establish(q, own, func(time.Duration) { m.machine.Confirm(s.managed) })
}

func (s *session) awaitAcceptance(ctx context.Context, share time.Duration) (found bool, _ error) {
	var impatient <-chan time.Time
	if share > 0 {
		impatient = time.After(share)
	}
	for {
		var cause error
		select {
		case <-s.answered:
		case <-ctx.Done():
			cause = context.Cause(ctx)
		case <-impatient:
			cause = verbs.ErrTimeout
		}
		s.manager.lock(s.port)
		pending, ending, ended := s.managed.Pending(), s.ending, s.ended()
		s.manager.unlock()
		switch {
		case cause == nil && (!ended || ending.Cause == cm.Resolved):
			return true, nil
		case cause == nil:
			return ending.Cause == cm.Rejected, s.dialError(ending, pending)
		case !pending || ctx.Err() != nil:
			s.withdraw()
			return pending, s.silence(cause, pending)
		}
	}
}

func (s *session) silence(cause error, pending bool) error {
	if pending {
		return fmt.Errorf("%w: the listener has neither accepted nor rejected; its program may be busy, or its backlog full", cause)
	}
	remote := s.managed.Remote
	return fmt.Errorf("%w: no listener answered; check that one runs on %v, and that UDP passes to its ports %d and %d, and back to %d",
		cause, remote.Addr(), ib.Port, remote.Port(), s.port.number)
}

func (s *session) dialError(ending cm.Ending, pending bool) error {
	switch {
	case ending.Cause == cm.Refused:
		return soft.Classify(syscall.ECONNREFUSED)
	case ending.Cause == cm.Blocked:
		remote := s.managed.Remote
		return fmt.Errorf("%w: check that %v is up, and that no firewall stops UDP to its ports %d and %d", syscall.EHOSTUNREACH, remote.Addr(), ib.Port, remote.Port())
	case ending.Cause == cm.Silent:
		return s.silence(verbs.ErrTimeout, pending)
	case ending.Cause != cm.Rejected, ending.Reason == wire.GaveUp:
		return fmt.Errorf("%w: the listener hung up before the connection was made", verbs.ErrRefused)
	case ending.Reason == wire.ByProgram:
		return &verbs.RejectError{PrivateData: ending.Private}
	case ending.Reason == wire.NoResources, ending.Reason == wire.Stale:
		return fmt.Errorf("%w: the listener's stack gives %v; try again later", verbs.ErrRefused, ending.Reason)
	}
	return fmt.Errorf("the listener's stack turned the request down with %v; compare the settings of the two ends", ending.Reason)
}
