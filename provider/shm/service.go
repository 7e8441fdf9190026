//go:build linux

package shm

import (
	"context"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file resolves the address of a datagram service. The acceptance has the queue pair in FromGID and
// From, and its key in To.

func (*device) Resolve(ctx context.Context, address string, options verbs.ConnOptions) (service verbs.Service, _ error) {
	err := tryHosts(ctx, options.Source, address, func(source, at netip.AddrPort) error {
		conn, err := dial(ctx, servicePortName(at.Port()))
		if err != nil {
			return err
		}
		request := &hello{helloFields{Kind: helloRequest}, options.PrivateData}
		request.address(source, at.Addr())
		reply, fd, err := inquire(ctx, conn, request)
		if sys.CloseFD(fd); err == nil {
			service = verbs.Service{Path: verbs.Path{GID: reply.FromGID}, QPN: reply.From, QKey: reply.To, PrivateData: reply.privateData}
		}
		return err
	})
	return service, err
}

// inquire sends a request on conn, which it closes, and returns the acceptance. The caller owns the
// descriptor, unless it is -1.
func inquire(ctx context.Context, conn *net.UnixConn, request *hello) (reply *hello, fd int, _ error) {
	fd = -1
	if err := soft.Exchange(ctx, conn, func() (err error) {
		reply, fd, err = exchangeHellos(conn, request)
		return err
	}); err != nil {
		sys.CloseFD(fd)
		return nil, -1, soft.Unanswered(ctx, err)
	}
	_ = conn.Close() // it has no data to lose
	return reply, fd, nil
}

// name is Accept for a service.
func (r *request) name(ctx context.Context, q *datagramQP, privateData []byte) error {
	reply := hello{helloFields{Kind: helloAccept, FromGID: q.device.gid, From: q.Number(), To: q.Query().QKey}, privateData}
	if err := soft.Exchange(ctx, r.conn, func() error { return sys.WriteMessage(r.conn, reply.encode(), -1) }); err != nil {
		return soft.ClassifyAccept(err)
	}
	return r.conn.Close()
}
