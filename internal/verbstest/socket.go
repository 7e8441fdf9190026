package verbstest

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

func socketCases() []testCase {
	return []testCase{
		symmetric("socket/after-streaming", upgradeSocket, sockets),
		twoSided("socket/rejected", connectSocketRejected, rejectOnSocket, sockets),
		twoSided("socket/peer-hangs-up", hangUpSocket, awaitNoRequest, sockets),
		twoSided("socket/given-up", connectSocketCancelled, awaitRequestBriefly, sockets),
		symmetric("socket/wrong-arguments", keepSocket),
	}
}

// socket returns this side's end of a new TCP connection.
func (s *side) socket() *net.TCPConn {
	var conn net.Conn
	if s.initiates {
		conn = get(new(net.Dialer).DialContext(s.ctx, "tcp", hear[string](s)))
	} else {
		listener := keep(s, get(net.Listen("tcp", s.anyPort())))
		must(listener.(*net.TCPListener).SetDeadline(time.Now().Add(caseTimeout)))
		tell(s, listener.Addr().String())
		conn = get(listener.Accept())
	}
	s.cleanups = append(s.cleanups, func() { _ = conn.Close() }) // the device may have closed it
	must(conn.SetDeadline(time.Now().Add(caseTimeout)))
	return conn.(*net.TCPConn)
}

// stream trades some plain bytes.
func stream(conn net.Conn) {
	const text = "still streaming"
	get(io.WriteString(conn, text))
	got := make([]byte, len(text))
	get(io.ReadFull(conn, got))
	equal("the stream", string(got), text)
}

func wantClosed(conn net.Conn) { wantError(conn.SetDeadline(time.Time{}), net.ErrClosed) }

func upgradeSocket(s *side) {
	c, conn := s.newConn(verbs.QPOptions{}), s.socket()
	stream(conn)
	must(conn.SetDeadline(time.Now())) // the program's deadline no longer counts
	var info verbs.ConnInfo
	if s.initiates {
		info = get(c.qp.ConnectSocket(s.ctx, conn, verbs.ConnOptions{PrivateData: noise(1, 37)}))
		s.samePrivate("the private data", info.PrivateData, noise(2, 5))
	} else {
		request := get(s.device.AwaitRequest(s.ctx, conn))
		info = request.Info()
		must(request.Accept(s.ctx, c.qp, verbs.ConnOptions{PrivateData: noise(2, 5)}))
		s.samePrivate("the private data", info.PrivateData, noise(1, 37))
	}
	equal("the remote address", info.RemoteAddr.String(), conn.RemoteAddr().String())
	c.wantState(verbs.StateReadyToSend)
	c.exercise()
}

func connectSocketRejected(s *side) {
	c, conn := s.newConn(verbs.QPOptions{}), s.socket()
	_, err := c.qp.ConnectSocket(s.ctx, conn, verbs.ConnOptions{})
	rejection, ok := errors.AsType[*verbs.RejectError](err)
	require(ok, "got the error %v, want a RejectError", err)
	s.samePrivate("the private data", rejection.PrivateData, noise(3, 9))
	c.wantState(verbs.StateInit)
	wantClosed(conn)
}

func rejectOnSocket(s *side) {
	conn := s.socket()
	must(get(s.device.AwaitRequest(s.ctx, conn)).Reject(noise(3, 9)))
	wantClosed(conn)
}

func hangUpSocket(s *side) { must(s.socket().Close()) }

func awaitNoRequest(s *side) {
	conn := s.socket()
	wantError(errorOf(s.device.AwaitRequest(s.ctx, conn)), verbs.ErrDisconnected)
	wantClosed(conn)
}

func connectSocketCancelled(s *side) {
	c, conn := s.newConn(verbs.QPOptions{}), s.socket()
	s.meet()
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	wantError(errorOf(c.qp.ConnectSocket(ctx, conn, verbs.ConnOptions{})), context.Canceled)
	c.wantState(verbs.StateInit)
	wantClosed(conn)
}

func awaitRequestBriefly(s *side) {
	conn := s.socket()
	wantError(errorOf(s.device.AwaitRequest(s.briefly(), conn)), context.DeadlineExceeded)
	wantClosed(conn)
	s.meet()
}

// keepSocket checks that a call which can't begin leaves the connection as it was.
func keepSocket(s *side) {
	c, conn := s.newConn(verbs.QPOptions{}), s.socket()
	connect := func(conn *net.TCPConn, private int) error {
		return errorOf(c.qp.ConnectSocket(s.ctx, conn, verbs.ConnOptions{PrivateData: noise(1, private)}))
	}
	if s.caps.Sockets {
		wantError(connect(nil, 0), verbs.ErrInvalid)
		wantError(errorOf(s.device.AwaitRequest(s.ctx, nil)), verbs.ErrInvalid)
		wantError(connect(conn, s.limits.PrivateData+1), verbs.ErrLimit)
		must(c.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState))
		wantError(connect(conn, 0), verbs.ErrState)
	} else {
		wantError(connect(conn, 0), verbs.ErrUnsupported)
		wantError(errorOf(s.device.AwaitRequest(s.ctx, conn)), verbs.ErrUnsupported)
	}
	stream(conn)
}
