package iwarp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file starts MPA on a connection of the program's.

var (
	_ driver.SocketQP     = (*qp)(nil)
	_ driver.SocketDevice = (*device)(nil)
)

func (q *qp) ConnectSocket(ctx context.Context, conn *net.TCPConn, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	if err := adopt(conn); err != nil {
		return verbs.ConnInfo{}, err
	}
	return q.start(ctx, conn, conn.RemoteAddr().String(), options)
}

func (d *device) AwaitRequest(ctx context.Context, conn *net.TCPConn) (r driver.ConnRequest, err error) {
	if err := adopt(conn); err != nil {
		return nil, err
	}
	err = soft.Exchange(ctx, conn, func() (err error) {
		if err = checkCanListen(d.options.TLS); err == nil {
			r, err = d.greet(conn)
		}
		return err
	})
	if sys.PeerGone(err) {
		err = fmt.Errorf("%w: the peer hung up without a request", verbs.ErrDisconnected)
	}
	return r, err
}

// adopt undoes the program's settings that would get in the way, or else closes conn.
func adopt(conn *net.TCPConn) error {
	err := errors.Join(conn.SetDeadline(time.Time{}), conn.SetNoDelay(true), conn.SetLinger(-1))
	if err == nil && conn.RemoteAddr() == nil {
		err = errors.New("it isn't connected")
	}
	if err != nil {
		_ = conn.Close() // it is of no use
		return fmt.Errorf("take over the socket: %w", err)
	}
	return nil
}
