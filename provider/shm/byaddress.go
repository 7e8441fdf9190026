//go:build linux

package shm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/verbs"
)

// The ports that Listen chooses from, and how many it tries.
const (
	firstFreePort = 49152
	portAttempts  = 256
)

// A port has one listener, whichever address that is for. The listener itself turns
// away requests for other addresses.
func portName(port uint16) string { return fmt.Sprintf("port/%d", port) }

func servicePortName(port uint16) string { return fmt.Sprintf("service/%d", port) }

// resolve returns those of an address's hosts that are this one, IPv4 first.
func resolve(ctx context.Context, address string) ([]netip.Addr, uint16, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, 0, soft.Classify(err)
	}
	port, err := net.DefaultResolver.LookupPort(ctx, "tcp", service)
	if err != nil {
		return nil, 0, soft.Classify(err)
	}
	found := []netip.Addr{netip.IPv6Unspecified()}
	if host != "" {
		if found, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, 0, err
		}
	}
	var hosts []netip.Addr
	for _, addr := range found {
		local, err := hostaddr.IsLocal(addr.Unmap())
		if err != nil {
			return nil, 0, err
		}
		if local || addr.Unmap().IsUnspecified() {
			hosts = append(hosts, addr.Unmap())
		}
	}
	if len(hosts) == 0 {
		return nil, 0, fmt.Errorf("%w: %q isn't an address of this host, and shared memory reaches no other", verbs.ErrInvalid, host)
	}
	slices.SortFunc(hosts, netip.Addr.Compare)
	return hosts, uint16(port), nil
}

func (d *device) Listen(address string, options verbs.ListenOptions) (driver.Listener, error) {
	hosts, port, err := resolve(context.Background(), address)
	if err != nil {
		return nil, err
	}
	name := portName
	if options.Type == verbs.Datagram {
		name = servicePortName
	}
	inner, local, err := listen(hosts[0], port, name)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, soft.Classify(err))
	}
	return d.NewListener(inner, local, options, func(conn net.Conn) (driver.ConnRequest, error) {
		r, err := d.readRequest(conn.(*net.UnixConn))
		if err != nil {
			return nil, err
		}
		host := netip.AddrFrom16(r.hello.Host).Unmap()
		if !local.Addr().IsUnspecified() && host != local.Addr().WithZone("") {
			return nil, fmt.Errorf("the request is for %v", host)
		}
		source, err := sourceFor(host, netip.AddrPortFrom(netip.AddrFrom16(r.hello.FromGID), uint16(r.hello.To)))
		if err != nil {
			return nil, err
		}
		r.info = r.hello.info(netip.AddrPortFrom(host, local.Port()), source)
		return r, nil
	}), nil
}

func listen(host netip.Addr, port uint16, name func(uint16) string) (inner net.Listener, local netip.AddrPort, err error) {
	for range portAttempts {
		local = netip.AddrPortFrom(host, port)
		if port == 0 {
			local = netip.AddrPortFrom(host, firstFreePort+rand.N[uint16](1<<16-firstFreePort))
		}
		inner, err = net.Listen(network, namePrefix+name(local.Port()))
		if port != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return inner, local, err
}

func (h *hello) info(local, remote netip.AddrPort) verbs.ConnInfo {
	return verbs.ConnInfo{
		LocalAddr: local, RemoteAddr: remote, PrivateData: h.privateData, QPN: h.From,
		MaxReads: int(h.MaxReads), MaxPeerReads: int(h.MaxPeerReads),
	}
}

// sourceFor returns where a request for host comes from, given its client's choice.
func sourceFor(host netip.Addr, chosen netip.AddrPort) (netip.AddrPort, error) {
	addr := chosen.Addr().Unmap()
	if !addr.IsValid() || addr.IsUnspecified() || addr == host {
		return netip.AddrPortFrom(host, chosen.Port()), nil
	}
	local, err := hostaddr.IsLocal(addr)
	if err == nil && !local {
		err = fmt.Errorf("%w: the source, %v, isn't an address of this host", verbs.ErrInvalid, addr)
	}
	return netip.AddrPortFrom(addr, chosen.Port()), err
}

// address fills in the two ends of a request by address. The source takes the places of FromGID and To.
func (h *hello) address(source netip.AddrPort, host netip.Addr) {
	h.Host, h.FromGID, h.To = host.As16(), source.Addr().As16(), uint32(source.Port())
}

func (r *request) Info() verbs.ConnInfo { return r.info }

func (r *request) Accept(ctx context.Context, with driver.QP, options verbs.ConnOptions) error {
	if q, ok := with.(*datagramQP); ok {
		return r.name(ctx, q, options.PrivateData)
	}
	return r.accept(ctx, with.(*qp), options.PrivateData, establish)
}

func establish(c *conn, peer *hello) error {
	return c.qp.Establish(c, c.socket, int(peer.MaxPeerReads))
}

func (q *qp) Connect(ctx context.Context, address string, options verbs.ConnOptions) (info verbs.ConnInfo, _ error) {
	err := tryHosts(ctx, options.Source, address, func(source, at netip.AddrPort) error {
		conn, err := dial(ctx, portName(at.Port()))
		if err != nil {
			return err
		}
		reply, err := q.ask(ctx, conn, options.PrivateData, func(h *hello) {
			h.address(source, at.Addr())
			h.From = q.Number()
		}, establish)
		if err == nil {
			info = reply.info(source, at)
		}
		return err
	})
	return info, err
}

// tryHosts asks at each of an address's hosts, for as long as they refuse.
func tryHosts(ctx context.Context, chosen netip.AddrPort, address string, ask func(source, at netip.AddrPort) error) error {
	hosts, port, err := resolve(ctx, address)
	if err != nil {
		return err
	}
	if hosts[0].IsUnspecified() {
		hosts = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	for _, host := range hosts {
		var source netip.AddrPort
		if source, err = sourceFor(host, chosen); err == nil {
			err = ask(source, netip.AddrPortFrom(host, port))
		}
		if !errors.Is(err, verbs.ErrRefused) {
			break
		}
	}
	return err
}
