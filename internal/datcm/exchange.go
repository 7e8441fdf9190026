package datcm

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// This file has the exchange of addresses, whatever carries it:
//
//	dialler                    listener
//	          -- Request -->   becomes ready to send
//	becomes   <-- Reply ---
//	ready     --- Ready --->
//
// So when either end returns, the other is ready.

// noticeTimeout bounds the sending of a message that needs no answer.
const noticeTimeout = time.Second

// A line carries the messages of one exchange, each once and in order. One goroutine may send while another
// receives. After an error it is good only for closing.
type line interface {
	send(context.Context, wire.Message) error
	// receive returns a message that belongs to the caller, or errHungUp.
	receive(context.Context) (wire.Message, error)
	// close hangs up, after what was sent. It may be called again, but not during another call.
	close()
}

var (
	errHungUp   = errors.New("the peer hung up")
	errAnswered = fmt.Errorf("the request has been answered: %w", verbs.ErrClosed)
)

func errOutOfTurn(m wire.Message) error {
	return fmt.Errorf("the peer broke the protocol: its message %q is out of turn", stems[m.Kind])
}

func (b *base) send(ctx context.Context, l line, m wire.Message) error {
	m.Wire = b.device.Wire()
	b.counters.sent(m.Kind)
	return l.send(ctx, m)
}

func (b *base) receive(ctx context.Context, l line) (wire.Message, error) {
	m, err := l.receive(ctx)
	if err == nil {
		b.counters.received(m.Kind)
	}
	return m, err
}

// notify sends a message that needs no answer. A peer that has gone doesn't need the message either.
func (b *base) notify(l line, m wire.Message) {
	ctx, cancel := context.WithTimeout(context.Background(), noticeTimeout)
	defer cancel()
	if err := b.send(ctx, l, m); err != nil {
		b.log.Debug("a last message wasn't sent", "kind", stems[m.Kind], "error", err)
	}
}

// dial is Connect on a line, which it takes over. The peer has only its addresses so far.
func (b *base) dial(ctx context.Context, l line, qp *verbs.QP, peer Peer, qualifier uint64, privateData []byte) (_ Connection, err error) {
	defer func() {
		if err != nil {
			l.close()
		}
		if errors.Is(err, errHungUp) {
			err = fmt.Errorf("%w: the listener hung up; does it connect in the same way?", verbs.ErrRefused)
		}
	}()
	e, err := b.newEnd(qp, peer)
	if err != nil {
		return nil, err
	}
	request := e.describe(wire.Request, privateData)
	request.Qualifier, request.Host, request.Origin = qualifier, peer.Remote.Addr().As16(), peer.Local.Addr().As16()
	if err := b.send(ctx, l, request); err != nil {
		return nil, err
	}
	if request.Datagram {
		b.counters.add("cm_ah_req_tx")
	}
	reply, err := b.receive(ctx, l)
	if err == nil {
		err = b.checkReply(request, reply)
	}
	if err != nil {
		return nil, err
	}
	if err = e.join(reply); err == nil {
		err = b.send(ctx, l, wire.Message{Kind: wire.Ready})
	}
	if err != nil {
		return nil, errors.Join(err, e.abandon())
	}
	return b.established(l, qp, describedBy(peer, reply), "cm_active_est"), nil
}

func (b *base) checkReply(request, reply wire.Message) error {
	switch own := b.device.Wire(); {
	case reply.Kind == wire.Reject:
		return &verbs.RejectError{PrivateData: reply.Private}
	case reply.Wire != own && (reply.Kind == wire.Reply || reply.Wire != ""):
		return fmt.Errorf("%w: the listener's device speaks %q, and this one %q; use the same transport at both ends", verbs.ErrRefused, reply.Wire, own)
	case reply.Kind == wire.Refuse:
		return fmt.Errorf("%w: nobody accepts at that qualifier", verbs.ErrRefused)
	case reply.Kind == wire.Disconnect:
		return errHungUp
	case reply.Kind != wire.Reply || reply.Datagram != request.Datagram:
		return errOutOfTurn(reply)
	}
	return nil
}

// hear waits for the request on a line, which it takes over.
func (ln *listener) hear(ctx context.Context, l line, peer Peer) (Request, error) {
	m, err := l.receive(ctx)
	if err == nil {
		err = errors.Join(ln.checkRequest(m), ln.checkReach(peer.Remote.Addr()))
	}
	if err == nil {
		return ln.newRequest(l, peer, m), nil
	}
	if m.Kind == wire.Request || errors.Is(err, wire.ErrVersion) {
		ln.notify(l, wire.Message{Kind: wire.Refuse}) // it shows this end's version and wire
	}
	l.close()
	return nil, err
}

func (ln *listener) checkRequest(m wire.Message) error {
	switch {
	case m.Kind != wire.Request:
		return errOutOfTurn(m)
	case m.Qualifier != ln.qualifier:
		return fmt.Errorf("the request is for the qualifier %d", m.Qualifier)
	case m.Wire != ln.device.Wire():
		return fmt.Errorf("the client's device speaks %q", m.Wire)
	}
	return ln.checkPrivate(m.Private)
}

// An answer lets a request be answered once.
type answer struct{ given atomic.Bool }

func (a *answer) claim() bool { return !a.given.Swap(true) }

// A request implements Request on a line.
type request struct {
	*base
	answer
	line    line
	peer    Peer
	message wire.Message
}

func (b *base) newRequest(l line, peer Peer, m wire.Message) *request {
	if b.counters.received(wire.Request); m.Datagram {
		b.counters.add("cm_ah_req_rx")
	}
	return &request{base: b, line: l, peer: describedBy(peer, m), message: m}
}

func (r *request) Peer() Peer { return r.peer.clone() }

func (r *request) Accept(ctx context.Context, qp *verbs.QP, privateData []byte) (Connection, error) {
	if !r.claim() {
		return nil, errAnswered
	}
	if err := r.accept(ctx, qp, privateData); err != nil {
		if r.line.close(); errors.Is(err, errHungUp) {
			err = fmt.Errorf("%w: the client gave up before it was answered", verbs.ErrDisconnected)
		}
		return nil, fmt.Errorf("accept from %v: %w", r.peer.Remote, err)
	}
	return r.established(r.line, qp, r.peer, "cm_passive_est"), nil
}

func (r *request) accept(ctx context.Context, qp *verbs.QP, privateData []byte) error {
	if err := errors.Join(checkType(qp, r.peer), r.checkEnd(qp, privateData), context.Cause(ctx)); err != nil {
		return err
	}
	e, err := r.newEnd(qp, r.peer)
	if err != nil {
		return err
	}
	if err = e.join(r.message); err == nil {
		err = r.reply(ctx, e.describe(wire.Reply, privateData))
	}
	if err != nil {
		return errors.Join(err, e.abandon())
	}
	return nil
}

// reply sends the acceptance, and waits for the client to be ready.
func (r *request) reply(ctx context.Context, reply wire.Message) error {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, verbs.ErrTimeout)
	defer cancel()
	if err := r.send(ctx, r.line, reply); err != nil {
		return err
	}
	switch m, err := r.receive(ctx, r.line); {
	case err != nil || m.Kind == wire.Ready:
		return err
	case m.Kind == wire.Refuse:
		return errHungUp
	default:
		return errOutOfTurn(m)
	}
}

func checkType(qp *verbs.QP, peer Peer) error {
	if qp.Options().Type != peer.Type {
		return fmt.Errorf("%w: one end is for datagrams, and the other isn't; accept with the peer's type", verbs.ErrInvalid)
	}
	return nil
}

func (r *request) Reject(privateData []byte) error {
	if !r.claim() {
		return errAnswered
	}
	defer r.line.close()
	err := r.checkPrivate(privateData)
	if err == nil {
		r.notify(r.line, wire.Message{Kind: wire.Reject, Private: privateData})
	}
	return err
}

func (r *request) Refuse() {
	if r.claim() {
		r.counters.sent(wire.Refuse)
		r.line.close()
	}
}

// describedBy adds to a peer's addresses what its request or reply says.
func describedBy(peer Peer, m wire.Message) Peer {
	if peer.PrivateData = m.Private; m.Datagram {
		peer.Type, peer.Path, peer.QPN = verbs.Datagram, decodeAddress(m.Address).Path(), m.Address.QPN
	}
	return peer
}
