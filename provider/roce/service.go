//go:build linux

package roce

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/cm"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/verbs"
)

// This file resolves the address of a datagram service, by SIDR.

// portsFor returns the port space of a listener.
func portsFor(t verbs.QPType) wire.ServiceID {
	if t == verbs.Datagram {
		return wire.DatagramPorts
	}
	return wire.ConnectedPorts
}

func (d *device) Resolve(ctx context.Context, address string, options verbs.ConnOptions) (verbs.Service, error) {
	return tryHosts(ctx, d, address, func(remote netip.AddrPort, share time.Duration) (verbs.Service, bool, error) {
		return d.inquire(ctx, remote, share, options)
	})
}

// inquire is dial for a service.
func (d *device) inquire(ctx context.Context, remote netip.AddrPort, share time.Duration, options verbs.ConnOptions) (_ verbs.Service, found bool, _ error) {
	m := d.manager
	p, err := d.needPort()
	if err != nil {
		return verbs.Service{}, false, err
	}
	local, _, err := d.origin(p, options.Source, remote)
	if err != nil {
		return verbs.Service{}, false, err
	}
	s := m.newSession(p)
	s.managed, err = m.machine.Resolve(m.lock(p), s, local, remote, options.PrivateData)
	if m.unlock(); err != nil {
		return verbs.Service{}, false, fmt.Errorf("%w: the device has %d connections and requests", verbs.ErrLimit, cm.MaxConns)
	}
	if found, err := s.awaitAcceptance(ctx, share); err != nil {
		return verbs.Service{}, found, err
	}
	at, peer := s.managed.Endpoint(), s.managed.Peer
	path := verbs.Path{GID: at.Addr().As16(), Source: local.Addr().As16(), UDPPort: at.Port()}
	return verbs.Service{Path: path, QPN: peer.QP, QKey: peer.QKey, PrivateData: peer.Private}, true, nil
}

// name is Accept for a service.
func (r connRequest) name(q *datagramQP, private []byte) error {
	own := cm.Terms{QP: q.Number(), QKey: q.Query().QKey, Private: private}
	now := r.manager.lock(r.port)
	defer r.manager.unlock()
	return r.manager.machine.Accept(now, r.managed, own)
}
