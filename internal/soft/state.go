package soft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// Query implements driver.QP.
func (qp *QP) Query() verbs.QPAttrs {
	qp.Link.Lock()
	defer qp.Link.Unlock()
	return qp.Attrs
}

// Err implements driver.QP.
func (qp *QP) Err() error {
	qp.Link.Lock()
	defer qp.Link.Unlock()
	return qp.err
}

// Modify implements driver.QP.
func (qp *QP) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	qp.Link.Lock()
	err := qp.modify(attrs, mask)
	var parting *parting
	if err == nil && mask&verbs.AttrState != 0 && attrs.State == verbs.StateReset {
		parting, qp.parting = qp.parting, nil
	}
	qp.Link.Release()
	return errors.Join(err, parting.settle())
}

func (qp *QP) modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	if qp.closed {
		return verbs.ErrClosed
	}
	if mask&verbs.AttrState != 0 {
		switch attrs.State {
		case verbs.StateReset:
			qp.hangUp(nil)
			qp.Send.Clear()
			qp.recv.Clear()
			qp.resetAttrs()
			qp.err = nil
		case verbs.StateError:
			qp.stop(nil)
		default:
			if qp.Attrs.State == verbs.StateError {
				return fmt.Errorf("%w: the queue pair has just failed: %w", verbs.ErrState, qp.err)
			}
			qp.Attrs.State = attrs.State
		}
	}
	if mask&verbs.AttrPeer != 0 {
		qp.session, qp.endSession = context.WithCancel(qp.device.lifetime)
	}
	set(mask&verbs.AttrPeer, &qp.Attrs.Peer, attrs.Peer)
	set(mask&verbs.AttrPeer, &qp.Attrs.Source, attrs.Source)
	set(mask&verbs.AttrAccess, &qp.Attrs.Access, attrs.Access)
	set(mask&verbs.AttrMaxReads, &qp.Attrs.MaxReads, attrs.MaxReads)
	set(mask&verbs.AttrMaxPeerReads, &qp.Attrs.MaxPeerReads, attrs.MaxPeerReads)
	set(mask&verbs.AttrTimeout, &qp.Attrs.Timeout, attrs.Timeout)
	set(mask&verbs.AttrReceiverTimeout, &qp.Attrs.ReceiverTimeout, attrs.ReceiverTimeout)
	set(mask&verbs.AttrQKey, &qp.Attrs.QKey, attrs.QKey)
	qp.Memory.Rights = qp.Attrs.Access
	if qp.conn != nil {
		qp.conn.Reconfigure()
	}
	if mask&(verbs.AttrTimeout|verbs.AttrReceiverTimeout) != 0 && qp.watchdog.running {
		qp.startWatchdog()
	}
	return nil
}

func set[T any](selected verbs.AttrMask, field *T, value T) {
	if selected != 0 {
		*field = value
	}
}

// Session returns a context that ends with the connection begun by the last
// Modify with a peer, or nil if that has ended or there was none.
func (qp *QP) Session() context.Context { return qp.session }

// Establish connects a queue pair that is in verbs.StateInit to a peer that serves
// maxReads reads at once. It takes the Link itself. On success the queue pair owns
// the connection and the socket.
func (qp *QP) Establish(conn Conn, socket *sys.Socket, maxReads int) error {
	qp.Link.Lock()
	defer qp.Link.Release()
	err := qp.Adopt(conn, socket, maxReads)
	if err == nil {
		conn.Advance()
	}
	return err
}

// Adopt is Establish for the owner of the Link, and makes no pass.
func (qp *QP) Adopt(conn Conn, socket *sys.Socket, maxReads int) error {
	if qp.closed {
		return verbs.ErrClosed
	}
	if err := qp.Attach(conn, socket); err != nil {
		return err
	}
	qp.Attrs.State, qp.Attrs.MaxReads = verbs.StateReadyToSend, min(qp.Attrs.MaxReads, maxReads)
	return nil
}

// Attach gives the queue pair its connection and socket, and leaves its state be.
func (qp *QP) Attach(conn Conn, socket *sys.Socket) error {
	err := qp.AttachKeeping(conn, socket)
	if err == nil {
		qp.socket = socket
	}
	return err
}

// AttachKeeping is Attach for a Conn that keeps its socket, and closes that in End.
func (qp *QP) AttachKeeping(conn Conn, socket *sys.Socket) error {
	if err := qp.Link.Attach(conn, socket); err != nil {
		return err
	}
	qp.conn, qp.parting = conn, nil
	return nil
}

// Fail ends the connection for a fault, and flushes every request. The Conn has
// had its End by the time that Fail returns, and must start nothing more.
func (qp *QP) Fail(status verbs.Status, reason string) {
	qp.stop(&verbs.QPError{Status: status, Reason: reason})
}

// FailRequest is Fail, and has r complete with the status.
func (qp *QP) FailRequest(r *workq.Request, status verbs.Status, reason string) {
	r.Status = status
	qp.Fail(status, reason)
}

// FailOldest is FailRequest for the oldest request, if there is one.
func (qp *QP) FailOldest(status verbs.Status, reason string) {
	if qp.Send.InFlight() > 0 {
		qp.Send.At(0).Status = status
	}
	qp.Fail(status, reason)
}

// PeerLeft is Fail for a connection that the peer has ended.
func (qp *QP) PeerLeft(how string) { qp.left(verbs.ErrDisconnected, how) }

// ErrAbrupt is a [verbs.ErrDisconnected], and reads the same, for a connection that the peer can't have ended on purpose.
var ErrAbrupt = fmt.Errorf("%w", verbs.ErrDisconnected)

// PeerFailed is PeerLeft with [ErrAbrupt].
func (qp *QP) PeerFailed(how string) { qp.left(ErrAbrupt, how) }

func (qp *QP) left(kind error, how string) {
	if qp.outlivesPeer && qp.session != nil {
		qp.outlive()
	} else {
		qp.stop(fmt.Errorf("%w: %s", kind, how))
	}
}

// StartOver replaces PeerLeft for a connection that has carried nothing. If that was made out of band, and
// the program wouldn't have heard of the peer's leaving, it lets go of it, keeps the requests, and returns
// the Session, in which the provider may connect again. Otherwise it does nothing, and returns nil.
func (qp *QP) StartOver(peerHadJoined bool) context.Context {
	if qp.session == nil || peerHadJoined && !qp.outlivesPeer {
		return nil
	}
	qp.dropConn(verbs.ErrDisconnected)
	return qp.session
}

// Hush is Fail for a connection that the provider has put to another use, which is no event.
func (qp *QP) Hush() { qp.stop(nil) }

// stop enters the error state. The cause is nil if the program asked for that.
func (qp *QP) stop(cause error) {
	if qp.Attrs.State == verbs.StateError {
		return
	}
	qp.hangUp(cause)
	qp.Attrs.State, qp.err = verbs.StateError, cause
	if qp.offload != nil {
		qp.offload.end()
	}
	out := &qp.Link.Outlet
	qp.Send.Flush(out)
	qp.recv.Flush(out)
	out.Flush()

	level, message := slog.LevelDebug, "disconnected"
	switch {
	case cause == nil:
		qp.err = verbs.ErrDisconnected
	case errors.Is(cause, verbs.ErrDisconnected):
		qp.notify(verbs.EventDisconnected, cause)
	default:
		level, message = slog.LevelWarn, "queue pair failed"
		qp.notify(verbs.EventQPError, cause)
	}
	qp.device.LogAside(level, message, slog.Uint64("qp", uint64(qp.number)), slog.Any("cause", qp.err))
	if qp.srq != nil && !qp.closed {
		qp.notify(verbs.EventLastReceive, nil)
	}
}

// hangUp lets go of the connection, or of the attempt to make one.
func (qp *QP) hangUp(cause error) {
	qp.watchdog.stop()
	if qp.session != nil {
		qp.endSession()
		qp.session = nil
	}
	if qp.conn != nil {
		qp.dropConn(cause)
	}
}

func (qp *QP) dropConn(cause error) {
	qp.Link.Detach()
	qp.parting = qp.device.part(qp.socket, qp.conn.End(cause), qp.Attrs.Timeout)
	qp.conn, qp.socket, qp.starved = nil, nil, false
}

// Disconnect implements driver.QP.
func (qp *QP) Disconnect(ctx context.Context) error {
	qp.Link.Lock()
	ended := qp.Attrs.State == verbs.StateError
	qp.stop(nil)
	parting, timeout, err := qp.parting, qp.Attrs.Timeout, qp.err
	qp.Link.Release()
	if !errors.Is(err, verbs.ErrDisconnected) {
		return err
	}
	if ended || parting == nil {
		return nil
	}
	err = parting.await(ctx, timeout)
	if fault, ok := errors.AsType[*verbs.QPError](err); ok {
		qp.Link.Lock()
		defer qp.Link.Unlock()
		if qp.parting == parting {
			qp.err = fault
		}
	}
	return err
}

// Close implements driver.QP.
func (qp *QP) Close() error {
	qp.Link.Lock()
	qp.closed = true
	qp.stop(nil)
	qp.Send, qp.recv = workq.Send{}, workq.Recv{} // the program may keep the handle for long
	parting := qp.parting
	qp.Link.Release()
	qp.device.removeQP(qp.number)
	if qp.srq != nil {
		qp.srq.forget(qp)
	}
	return parting.settle()
}
