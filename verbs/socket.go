package verbs

import (
	"context"
	"errors"
	"fmt"
	"net"
)

// ConnectSocket is [QP.Connect] over a TCP connection that the program has made, and may have used. The
// peer calls [Device.AwaitRequest]. Neither end may have unread bytes before it, and nothing is tried
// twice. It needs [Capabilities.Sockets].
//
// It takes over conn, and closes it on failure, a rejection included. Only if the device, the arguments
// or qp's state are wrong does conn remain the caller's.
func (qp *QP) ConnectSocket(ctx context.Context, conn *net.TCPConn, options ConnOptions) (ConnInfo, error) {
	var info ConnInfo
	err := qp.device.checkSocket(conn)
	if err == nil {
		err = qp.establish(ctx, connectRequest, options, func(ctx context.Context) (err error) {
			info, err = bareQP(qp.driver).(driverSocketQP).ConnectSocket(ctx, conn, options)
			return err
		})
	}
	if err != nil {
		if errors.Is(err, ctx.Err()) {
			_ = conn.Close() // the driver may not have had it
		}
		return ConnInfo{}, fmt.Errorf("connect on a socket: %w", err)
	}
	qp.device.log.Debug("connected", "qp", qp.Number(), "peer", info.RemoteAddr)
	return info, nil
}

// AwaitRequest waits for the request of a peer that calls [QP.ConnectSocket], and is otherwise like
// [Listener.Next]. Write any last bytes of the stream beforehand. If ctx has no deadline, it gives up
// with [ErrTimeout] after 30 s. It takes over conn as ConnectSocket does.
func (d *Device) AwaitRequest(ctx context.Context, conn *net.TCPConn) (*ConnRequest, error) {
	r := new(ConnRequest)
	err := d.checkSocket(conn)
	if err == nil {
		err = d.create(&r.object, kindConnRequest, unlimited, func() error { return nil })
	}
	if err == nil {
		ctx, cancel := boundConnect(ctx)
		defer cancel()
		if r.driver, err = bareDevice(d.driver).(driverSocketDevice).AwaitRequest(ctx, conn); err != nil {
			err = withCause(ctx, err)
			r.unlink()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("await a request on a socket: %w", err)
	}
	return r, nil
}

func (d *Device) checkSocket(conn *net.TCPConn) error {
	switch {
	case !d.caps.Sockets:
		return d.lacks("connections on the program's own sockets")
	case conn == nil:
		return fmt.Errorf("%w: the TCP connection is nil", ErrInvalid)
	}
	return nil
}
