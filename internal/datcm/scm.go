package datcm

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// An scm is a Manager on TCP.
type scm struct{ base }

// NewSCM returns a manager that exchanges addresses over a TCP connection, which stays open to report the peer's
// disconnection or death. The device needs [verbs.Capabilities.OutOfBand]. The caller must close the manager.
func NewSCM(device *verbs.Device, options Options) (Manager, error) {
	if !device.Capabilities().OutOfBand {
		return nil, fmt.Errorf("%w: scm connects out of band, which device %s can't; use cma", verbs.ErrUnsupported, device.Transport())
	}
	return &scm{newBase(device, options, wire.MaxPrivate)}, nil
}

func (*scm) Close() error { return nil }

func (m *scm) Connect(ctx context.Context, qp *verbs.QP, to netip.Addr, qualifier uint64, privateData []byte) (Connection, error) {
	target, err := m.target(qp, to, qualifier, privateData)
	if err != nil {
		return nil, err
	}
	c, err := m.connect(ctx, qp, target, qualifier, privateData)
	if err != nil {
		return nil, fmt.Errorf("connect to %v: %w", target, err)
	}
	return c, nil
}

func (m *scm) connect(ctx context.Context, qp *verbs.QP, target netip.AddrPort, qualifier uint64, privateData []byte) (Connection, error) {
	conn, err := knock(ctx, target)
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done() // a socket can notice the deadline first
	}
	if err != nil {
		return nil, causeOr(ctx, classify(err))
	}
	local, remote := endsOf(conn)
	return m.dial(ctx, &tcpLine{conn: conn.(*net.TCPConn)}, qp, Peer{Local: local, Remote: remote}, qualifier, privateData)
}

// knock retries a refusal for about half a second, as the other methods do: programs announce a service point before they make it.
func knock(ctx context.Context, target netip.AddrPort) (net.Conn, error) {
	const first, last = 4 * time.Millisecond, 256 * time.Millisecond
	for pause := first; ; pause *= 2 {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", target.String())
		if !sys.IsErrno(err, syscall.ECONNREFUSED) || pause > last {
			return conn, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func endsOf(conn net.Conn) (local, remote netip.AddrPort) {
	return hostaddr.AddrPort(conn.LocalAddr()), hostaddr.AddrPort(conn.RemoteAddr())
}

func (m *scm) Listen(addr netip.Addr, qualifier uint64) (Listener, error) {
	address := m.listenAddress(addr, qualifier)
	inner, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, classify(err))
	}
	ln := m.newListener(qualifier, hostaddr.AddrPort(inner.Addr()), inner.Close)
	ln.serve(func() error {
		conn, err := inner.Accept()
		if err == nil {
			local, remote := endsOf(conn)
			ln.greet(local, remote, func(context.Context) (line, error) { return &tcpLine{conn: conn.(*net.TCPConn)}, nil })
		}
		return classify(err)
	})
	return ln, nil
}

// classify adds the matching kind to an error from listening or dialling.
func classify(err error) error {
	switch {
	case sys.IsErrno(err, syscall.ECONNREFUSED), sys.IsErrno(err, syscall.ECONNRESET):
		return fmt.Errorf("%w: nobody listens at that TCP port", verbs.ErrRefused)
	case sys.IsErrno(err, syscall.EADDRINUSE):
		return fmt.Errorf("the TCP port is %w; choose another qualifier", verbs.ErrInUse)
	case sys.IsErrno(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%w: %w", verbs.ErrInvalid, err)
	case sys.IsErrno(err, syscall.EMFILE):
		return fmt.Errorf("%w; raise the limit with ulimit -n", err)
	}
	return unreachable(err)
}

// A tcpLine is a line on a socket. Go's keep-alives notice a host that has died.
type tcpLine struct {
	conn *net.TCPConn
	// finished means that the peer has said its last word, and needs nothing more from this end.
	finished bool
}

// send never waits, since all the messages of an exchange fit in the socket.
func (l *tcpLine) send(_ context.Context, m wire.Message) error {
	if _, err := l.conn.Write(m.Append(nil)); err != nil {
		return fmt.Errorf("%w: %w", errHungUp, err)
	}
	return nil
}

func (l *tcpLine) receive(ctx context.Context) (wire.Message, error) {
	stop := context.AfterFunc(ctx, func() { _ = l.conn.SetReadDeadline(time.Now()) }) // it fails only if closed
	m, err := l.read()
	if !stop() {
		return wire.Message{}, context.Cause(ctx)
	}
	l.finished = m.Kind == wire.Disconnect || m.Kind == wire.Reject || m.Kind == wire.Refuse
	return m, err
}

func (l *tcpLine) read() (wire.Message, error) {
	var prefix [wire.PrefixSize]byte
	if _, err := io.ReadFull(l.conn, prefix[:]); err != nil {
		return wire.Message{}, fmt.Errorf("%w: %w", errHungUp, err)
	}
	size, err := wire.Size(prefix[:])
	if err != nil {
		return wire.Message{}, err
	}
	b := make([]byte, size)
	if _, err := io.ReadFull(l.conn, b[copy(b, prefix[:]):]); err != nil {
		return wire.Message{}, fmt.Errorf("%w: %w", errHungUp, err)
	}
	return wire.Parse(b)
}

// close resets the connection where that loses nothing. An orderly end would hold a port for a minute, and
// programs' usual qualifiers lie among the ports that the system hands out.
func (l *tcpLine) close() {
	if l.finished {
		_ = l.conn.SetLinger(0)
	}
	_ = l.conn.Close() // there is nobody to tell
}
