package verbs

import (
	"context"
	"errors"
	"fmt"
	"net"
)

// ConnectOn is [QP.Connect] over a TCP connection that the program has made, and may have used. The
// peer calls [Device.RequestOn]. Neither end may have unread bytes before it, and nothing is tried
// twice. It needs [Capabilities.Sockets].
//
// It takes over conn, a [*net.TCPConn], and closes it on failure, a rejection included. Only if the
// device, the arguments or qp's state are wrong does conn remain the caller's.
func (qp *QP) ConnectOn(ctx context.Context, conn net.Conn, options ConnOptions) (ConnInfo, error) {
	var info ConnInfo
	tcp, err := qp.device.checkSocket(conn)
	if err == nil {
		err = qp.establish(ctx, connectRequest, options, func(ctx context.Context) (err error) {
			info, err = bareQP(qp.driver).(driverSocketQP).ConnectOn(ctx, tcp, options)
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

// RequestOn waits for the request of a peer that calls [QP.ConnectOn], and is otherwise like
// [Listener.Next]. Write any last bytes of the stream beforehand. If ctx has no deadline, it gives up
// with [ErrTimeout] after 30 s. It takes over conn as ConnectOn does.
func (d *Device) RequestOn(ctx context.Context, conn net.Conn) (*ConnRequest, error) {
	r := new(ConnRequest)
	tcp, err := d.checkSocket(conn)
	if err == nil {
		err = d.create(&r.object, kindConnRequest, unlimited, func() error { return nil })
	}
	if err == nil {
		ctx, cancel := boundConnect(ctx)
		defer cancel()
		if r.driver, err = bareDevice(d.driver).(driverSocketDevice).RequestOn(ctx, tcp); err != nil {
			err = withCause(ctx, err)
			r.unlink()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("await a request on a socket: %w", err)
	}
	return r, nil
}

func (d *Device) checkSocket(conn net.Conn) (*net.TCPConn, error) {
	if !d.caps.Sockets {
		return nil, d.lacks("connections on the program's own sockets")
	}
	tcp, _ := conn.(*net.TCPConn)
	if tcp == nil {
		return nil, fmt.Errorf("%w: the connection must be a *net.TCPConn that isn't nil, but is a %T", ErrInvalid, conn)
	}
	return tcp, nil
}
