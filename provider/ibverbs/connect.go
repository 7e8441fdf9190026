package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// rejectedByConsumer is InfiniBand's reason for a rejection that a program made.
const rejectedByConsumer = 28

var errNobodyListens = fmt.Errorf("%w: nobody accepts at that address on this transport", verbs.ErrRefused)

func (q *qp) Connect(ctx context.Context, address string, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	offer, err := q.beginHandshake(ctx, options)
	if err != nil {
		return verbs.ConnInfo{}, err
	}
	e, err := q.device.dial(ctx, options.Source.Addr(), address, verbs.Reliable)
	if err != nil {
		q.failHandshake(nil)
		return verbs.ConnInfo{}, err
	}
	abandoned, err := abandonable(ctx, func() error { return e.id.Connect(offer) }, func() { q.failHandshake(e) })
	if abandoned {
		return verbs.ConnInfo{}, err
	}
	var answer ibv.CMEvent
	if err == nil {
		answer, err = e.await(ctx)
	} else {
		err = q.device.explainRefusal(e, err)
	}
	if err == nil {
		err = q.device.checkAnswer(e, answer)
	}
	info := q.device.infoOf(e, answer)
	if err == nil && answer.Type == ibv.CMResponse {
		if err = q.ready(e, info); err == nil {
			err = e.id.Establish()
		}
	}
	switch {
	case err != nil && q.device.iwarp && ctx.Err() != nil:
		go q.failHandshake(e) // On iWARP that waits for the listener's answer.
		return verbs.ConnInfo{}, err
	case err != nil:
		q.failHandshake(e)
		return verbs.ConnInfo{}, err
	}
	q.finishHandshake(e, info, true)
	return info, nil
}

// checkAnswer returns nil if the listener has accepted.
func (d *device) checkAnswer(e *endpoint, answer ibv.CMEvent) error {
	switch {
	case answer.Type == ibv.CMResponse, answer.Type == ibv.CMEstablished:
		return nil
	case answer.Type != ibv.CMRejected:
		return d.explainRefusal(e, errnoOf(answer))
	case refused(answer):
	// iWARP adapters tell a rejection from a refusal by little else than its private data.
	case answer.Status == rejectedByConsumer, d.iwarp && (len(answer.PrivateData) > 0 || errnoOf(answer) == syscall.ECONNRESET):
		return &verbs.RejectError{PrivateData: answer.PrivateData}
	}
	d.log.Debug("connection refused", "reason", answer.Status)
	return errNobodyListens
}

func (d *device) explainRefusal(e *endpoint, err error) error {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNRESET):
		return errNobodyListens
	case errors.Is(err, syscall.ETIMEDOUT):
		return fmt.Errorf("%w; does %v have %s?", verbs.ErrTimeout, e.id.RemoteAddr().Addr(), d.wire)
	case unreachable(err):
		return d.errUnreachable(e.id.RemoteAddr().Addr(), err)
	}
	return d.explain("connect", err)
}

// infoOf returns what the peer said in a request or its answer.
func (d *device) infoOf(e *endpoint, event ibv.CMEvent) verbs.ConnInfo {
	info := verbs.ConnInfo{
		LocalAddr: e.id.LocalAddr(), RemoteAddr: e.id.RemoteAddr(), PrivateData: event.PrivateData,
		MaxReads: event.MaxPeerReads, MaxPeerReads: event.MaxReads,
	}
	if d.iwarp {
		// There the kernel passes the two on the other way round.
		info.MaxReads, info.MaxPeerReads = info.MaxPeerReads, info.MaxReads
	}
	return info
}

// beginHandshake reserves the queue pair until failHandshake or finishHandshake, and returns its offer.
func (q *qp) beginHandshake(ctx context.Context, options verbs.ConnOptions) (ibv.Offer, error) {
	select {
	case q.handshake <- struct{}{}:
	case <-ctx.Done():
		return ibv.Offer{}, ctx.Err()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.heed(); q.closed || q.err != nil {
		<-q.handshake
		if q.closed {
			return ibv.Offer{}, verbs.ErrClosed
		}
		return ibv.Offer{}, fmt.Errorf("%w: the queue pair has failed: %w", verbs.ErrState, q.err)
	}
	q.connecting = true
	return ibv.Offer{
		// An abandoned call may still read the private data.
		PrivateData: append([]byte(nil), options.PrivateData...), QPN: q.raw.Number, Shared: q.shared != nil,
		MaxReads: uint8(q.attrs.MaxReads), MaxPeerReads: uint8(q.attrs.MaxPeerReads), Retries: retries, RNRRetries: rnrRetries,
	}, nil
}

// readsWith returns how many reads this end may have outstanding at a peer.
func (d *device) readsWith(own int, peer verbs.ConnInfo) int {
	if d.iwarp && peer.MaxPeerReads == 0 {
		return own // The first revision of its handshake doesn't say.
	}
	return min(own, peer.MaxPeerReads)
}

// ready takes the adapter's queue pair along an endpoint's route, which chooses its port, GID and MTU.
func (q *qp) ready(e *endpoint, peer verbs.ConnInfo) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	d, attrs := q.device, q.attrs
	if q.err != nil {
		return q.err
	}
	if d.iwarp {
		return nil
	}
	attrs.MaxReads = d.readsWith(attrs.MaxReads, peer)
	for _, state := range []uint32{ibv.StateInit, ibv.StateRTR, ibv.StateRTS} {
		attr, mask, err := e.id.QPAttr(state)
		if err != nil {
			return fmt.Errorf("%w: the peer gave up during the handshake (%w)", verbs.ErrDisconnected, err)
		}
		attr.Access, attr.MaxPeerReads, attr.RNRTimer = d.rights(attrs.Access), uint8(attrs.MaxPeerReads), rnrTimer
		tuneSending(&attr, attrs)
		d.prefer(&attr.Path)
		if err := q.move(attr, mask); err != nil {
			return err
		}
	}
	return nil
}

func (q *qp) finishHandshake(e *endpoint, peer verbs.ConnInfo, initiated bool) {
	defer func() { <-q.handshake }()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.connecting, q.endpoint, q.rawState = false, e, ibv.StateRTS // On iWARP the kernel has taken it there.
	if q.err != nil {
		e.disconnect()
		return
	}
	q.attrs.State, q.attrs.MaxReads = verbs.StateReadyToSend, q.device.readsWith(q.attrs.MaxReads, peer)
	q.enterState()
	q.connectedBy.Store(uint32(e.id.Port))
	if q.device.iwarp && initiated {
		q.greet(e, greetings)
	}
	e.owner.Store(q)
	select {
	case <-e.over:
		q.end(endedByPeer)
	default:
		q.heed()
	}
}

// greetings are the pauses between the empty writes with which a connection on iWARP begins. The listener's
// end may send nothing until it has received something. And siw overlooks what arrives just after it has
// accepted, until more comes.
var greetings = []time.Duration{20 * time.Millisecond, 200 * time.Millisecond, 2 * time.Second}

func (q *qp) greet(e *endpoint, pauses []time.Duration) {
	if q.endpoint != e || !q.sending || !q.postAside(0) || len(pauses) == 0 {
		return
	}
	time.AfterFunc(pauses[0], func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.greet(e, pauses[1:])
	})
}

// failHandshake leaves the queue pair as it was before the attempt, which has no endpoint if it found no route.
func (q *qp) failHandshake(e *endpoint) {
	defer func() { <-q.handshake }()
	if e != nil {
		e.close()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.connecting = false
	// On iWARP the kernel has had its hands on the queue pair.
	if used := q.rawState != ibv.StateInit || q.device.iwarp && e != nil; !used || q.err != nil {
		q.heed()
		return
	}
	q.stop()
	q.clearSuspicion()
	if err := q.prepare(); err != nil {
		q.announced.Store(&verbs.QPError{Status: verbs.StatusLocalOperation, Reason: err.Error()})
		q.end(endedUnexplained)
		return
	}
	receives := q.early[len(q.early)-q.recv.outstanding():]
	q.flush(&q.recv, false)
	if len(receives) > 0 {
		_, _ = q.postRecv(receives) // They fitted before, and any other failure ends the queue pair.
	}
}
