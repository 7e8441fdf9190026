package soft

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/cure"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// rejectTimeout bounds the sending of a rejection, which fits any socket buffer.
const rejectTimeout = time.Second

// Exchange runs a step of a handshake on conn, and interrupts it if ctx ends. On
// any error it closes conn.
func Exchange(ctx context.Context, conn net.Conn, step func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := step()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close() // the first error is the one that matters
	}
	return err
}

// DeadlineEnded reports whether err comes from ctx's deadline.
func DeadlineEnded(ctx context.Context, err error) bool {
	return errors.Is(ctx.Err(), context.DeadlineExceeded) && errors.Is(err, context.Cause(ctx))
}

// Unanswered explains the error of an exchange that began with a request, if it was ctx's deadline that ended it.
func Unanswered(ctx context.Context, err error) error {
	if DeadlineEnded(ctx, err) {
		return fmt.Errorf("%w: the port is open, but the request to connect got no answer; "+
			"check that it is the right port, and that the listener's program isn't stopped or busy", err)
	}
	return err
}

// Reject sends a rejection on conn, and closes it.
func Reject(conn net.Conn, rejection []byte) error {
	err := conn.SetDeadline(time.Now().Add(rejectTimeout))
	if err == nil {
		_, err = conn.Write(rejection)
	}
	if sys.PeerGone(err) {
		err = nil // the client has spared us the trouble
	}
	return errors.Join(err, conn.Close())
}

// Classify adds the matching error of package verbs to one from listening or
// connecting. A listener that hangs up without an answer counts as a refusal,
// since it does so when it is crowded or closing.
func Classify(err error) error {
	var addrErr *net.AddrError
	switch {
	case sys.IsErrno(err, syscall.ECONNREFUSED), sys.IsErrno(err, syscall.EAGAIN):
		return fmt.Errorf("%w: nobody accepts at that address on this transport", verbs.ErrRefused)
	case sys.PeerGone(err):
		return fmt.Errorf("%w: the listener hung up without an answer"+cure.CheckTransport, verbs.ErrRefused)
	case sys.IsErrno(err, syscall.EADDRINUSE):
		return fmt.Errorf("the address is %w by another listener; choose another port, or port 0", verbs.ErrInUse)
	case sys.IsErrno(err, syscall.EMFILE):
		return fmt.Errorf("%w; raise the limit with ulimit -n", err)
	case sys.IsErrno(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%w: %w; give an address of this host", verbs.ErrInvalid, err)
	case errors.As(err, &addrErr):
		return fmt.Errorf("%w: %w; give HOST:PORT", verbs.ErrInvalid, err)
	}
	return err
}

// ClassifyAccept is Classify for an error from answering a client.
func ClassifyAccept(err error) error {
	if sys.PeerGone(err) {
		return fmt.Errorf("%w: the client gave up before it was answered", verbs.ErrDisconnected)
	}
	return err
}
