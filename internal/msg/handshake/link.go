package handshake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/darter-rdma/darter/internal/wire/hello"
	"github.com/darter-rdma/darter/verbs"
)

// defaultDepth is what package verbs makes of a depth of zero.
const defaultDepth = 128

// nudgeInterval is how long a link that nudges waits before each empty write.
const nudgeInterval = 50 * time.Millisecond

var errQuiet = errors.New("no answer yet")

// A link is a connection that the handshake still owns. It gives no remote rights, if its device can
// withhold them. The ends take turns, so at most one send and one receive are outstanding.
type link struct {
	config *Config
	conn   *Conn     // nil once closed or handed over
	buffer *verbs.MR // a message to receive, then one to send; nil until needed
	nudges bool      // the peer may overlook a message until more bytes come
}

func newLink(config *Config, t *Transport) (*link, error) {
	options, limits := config.QP, t.Device.Limits()
	if t.Shared { // its queue pair serves for the handshake alone
		options.SendDepth, options.InFlight, options.RecvDepth = 2, 2, 2
	}
	options.InFlight, options.MaxInline = min(options.InFlight, limits.QueueDepth), min(options.MaxInline, limits.Inline)
	if t.Device.Capabilities().Pinning { // a header, and a payload in a region
		options.SendPieces = max(options.SendPieces, min(2, limits.Pieces))
	}
	sends := cmp.Or(options.SendDepth, defaultDepth)
	cq, err := t.Device.NewCQ(verbs.CQOptions{
		Depth: sends + cmp.Or(options.InFlight, sends) + cmp.Or(options.RecvDepth, defaultDepth),
	})
	if err != nil {
		return nil, err
	}
	options.SendCQ, options.RecvCQ = cq, cq
	qp, err := t.PD.NewQP(options)
	if err != nil {
		return nil, errors.Join(err, cq.Close())
	}
	l := &link{config: config, conn: &Conn{Transport: t, QP: qp, CQ: cq}}
	if err = l.conn.Seal(); err == nil && t.Equip != nil {
		l.conn.Equipment, err = t.Equip()
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *link) needBuffer() (err error) {
	if l.buffer == nil {
		l.buffer, err = l.conn.Transport.PD.Register(make([]byte, 2*hello.MaxSize), verbs.MROptions{Access: verbs.LocalWrite})
	}
	return err
}

// expect posts the receive for the peer's next message. That must precede whatever
// prompts the message.
func (l *link) expect() error {
	if err := l.needBuffer(); err != nil {
		return err
	}
	_, err := l.conn.QP.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{l.buffer.Slice(0, hello.MaxSize)}}})
	return err
}

// receive waits for the expected message, which is valid until the next expect.
func (l *link) receive(ctx context.Context) ([]byte, error) {
	for l.nudges {
		patient, cancel := context.WithTimeoutCause(ctx, nudgeInterval, errQuiet)
		message, err := l.complete(patient, 1)
		if cancel(); !errors.Is(err, errQuiet) {
			return message, err
		}
		// A queue that is full has nudges enough, and one that has failed flushes the receive.
		_, _ = l.conn.QP.PostSend([]verbs.SendRequest{{Op: verbs.OpWrite, Flags: verbs.Unsignalled}})
	}
	return l.complete(ctx, 1)
}

// send sends a message to which no answer comes on this link.
func (l *link) send(ctx context.Context, message []byte) error {
	err := l.post(message)
	if err == nil {
		_, err = l.complete(ctx, 1)
	}
	return err
}

// ask sends a message, and returns the answer as receive does.
func (l *link) ask(ctx context.Context, message []byte) ([]byte, error) {
	if err := l.expect(); err != nil {
		return nil, err
	}
	if err := l.post(message); err != nil {
		return nil, err
	}
	return l.complete(ctx, 2)
}

func (l *link) post(message []byte) error {
	n := copy(l.buffer.Bytes()[hello.MaxSize:], message)
	_, err := l.conn.QP.PostSend([]verbs.SendRequest{{Local: []verbs.Piece{l.buffer.Slice(hello.MaxSize, n)}}})
	return err
}

// complete waits for n completions, and returns the message if one is a receive's.
func (l *link) complete(ctx context.Context, n int) (message []byte, _ error) {
	var done [1]verbs.Completion
	for range n {
		if _, err := l.conn.CQ.Wait(ctx, done[:]); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		switch {
		case done[0].Status != verbs.StatusSuccess:
			return nil, l.failure()
		case done[0].Op == verbs.OpRecv:
			message = l.buffer.Bytes()[:done[0].Len]
		}
	}
	return message, nil
}

// failure says why the queue pair is in the error state.
func (l *link) failure() error {
	err := l.conn.QP.Err()
	if fault, ok := errors.AsType[*verbs.QPError](err); ok {
		if fault.Status == verbs.StatusRetryExceeded {
			return fmt.Errorf("%w: %w", verbs.ErrDisconnected, err)
		}
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return err
}

// trust opens the chosen link to an authenticated peer.
func (l *link) trust() error {
	mask := verbs.AttrTimeout
	if l.conn.Transport.Device.Capabilities().QPAccess {
		mask |= verbs.AttrAccess
	}
	return l.conn.QP.Modify(verbs.QPAttrs{Access: verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic, Timeout: l.config.Timeout}, mask)
}

// handOver gives up the connection, on which nothing may be outstanding.
func (l *link) handOver() (*Conn, error) {
	if l.buffer != nil {
		if err := l.buffer.Close(); err != nil {
			return nil, err
		}
	}
	conn := l.conn
	l.conn = nil
	return conn, nil
}

// close releases a link that hasn't been handed over. It does nothing to nil.
func (l *link) close() {
	if l == nil || l.conn == nil {
		return
	}
	// Each is released whatever its result, and the link has carried nothing of value.
	_ = l.conn.Close()
	if l.buffer != nil {
		_ = l.buffer.Close()
	}
	l.conn = nil
}

// abandon is close after a failed join. An iWARP adapter's queue pair can't be closed until the kernel
// has given up connecting it, and the dial mustn't wait for that.
func (l *link) abandon() {
	if l.config.Background == nil || !l.conn.Transport.isAdapter() {
		l.close()
		return
	}
	if equipment := l.conn.Equipment; equipment != nil { // no request names it, and others may need its room
		_, l.conn.Equipment = equipment.Close(), nil
	}
	l.config.Background(l.close)
}
