package datcm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// Sockets makes connections out of TCP connections that the program has, and speaks on them as cma does. It borrows
// its device, and holds nothing.
type Sockets struct{ base }

// NewSockets returns one for a device. It works only with [verbs.Capabilities.Sockets].
func NewSockets(device *verbs.Device, options Options) *Sockets {
	return &Sockets{newBase(device, options, device.Limits().PrivateData-len(wire.RejectionHeader))}
}

// Connect is [Manager.Connect] on conn, which it takes over.
func (s *Sockets) Connect(ctx context.Context, qp *verbs.QP, conn *net.TCPConn, privateData []byte) (Connection, error) {
	unbounded, cancel := patient(ctx)
	defer cancel()
	info, err := qp.ConnectSocket(unbounded, conn, verbs.ConnOptions{PrivateData: privateData})
	if err == nil {
		return &cmaConnection{acquaintance{peerOf(info)}, qp, s.counters}, nil
	}
	_ = conn.Close() // in case it wasn't taken
	if rejection, ok := errors.AsType[*verbs.RejectError](err); ok {
		private, byProgram := wire.ParseRejection(rejection.PrivateData)
		if !byProgram {
			return nil, fmt.Errorf("%w: the request reached no DAT program", verbs.ErrRefused)
		}
		rejection.PrivateData = private
	}
	return nil, err
}

// Listen returns a listener for the one request on conn, whose first Next writes final and takes conn over. It isn't safe for concurrent use.
func (s *Sockets) Listen(conn *net.TCPConn, final []byte) Listener {
	return &socketListener{base: &s.base, conn: conn, final: final}
}

type socketListener struct {
	*base
	conn  *net.TCPConn // nil once it is given away
	final []byte
}

func (*socketListener) Qualifier() uint64 { return 0 }

func (ln *socketListener) Next(ctx context.Context) (Request, error) {
	conn := ln.conn
	if conn == nil {
		return nil, fmt.Errorf("%w: a socket has only one request", verbs.ErrClosed)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now()) })
	_, err := conn.Write(ln.final)
	if stop(); err != nil {
		return nil, fmt.Errorf("write the stream's last message: %w", err)
	}
	unbounded, cancel := patient(ctx)
	defer cancel()
	ln.conn = nil
	r, err := ln.device.AwaitRequest(unbounded, conn)
	if err != nil {
		return nil, err
	}
	return &cmaRequest{base: ln.base, inner: r, peer: peerOf(r.Info())}, nil
}

func (ln *socketListener) Close() error {
	if ln.conn == nil {
		return nil
	}
	return ln.conn.Close()
}
