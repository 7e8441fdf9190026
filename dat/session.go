package dat

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// These bound the wait for a peer to confirm a disconnection.
const (
	gracefulDeadline = 30 * time.Second
	abruptDeadline   = 2 * time.Second
)

// A session is an endpoint's queue pair, from a connect or an accept until the endpoint is disconnected. One
// goroutine takes it through its states, so that no two ends of it can race.
type session struct {
	ep  *EP
	qp  *verbs.QP
	ctx context.Context // ends for an abrupt disconnection, with the fault as its cause
	// cancel takes no lock.
	cancel    context.CancelCauseFunc
	stirred   chan struct{} // the queue pair may have failed
	leaving   chan struct{} // closed for a graceful disconnection
	done      chan struct{}
	exchanges sync.WaitGroup // of a datagram endpoint
	closing   bool           // the streams are no longer the program's to change; under ia.mu
}

func (s *session) abort() { s.cancel(nil) }

// begin runs a handshake in the background, in a state. If it returns nil the handshake is called, exactly once. The caller has ia.mu.
func (ep *EP) begin(state State, shake handshake) error {
	s := ep.session
	if s == nil {
		var err error
		if s, err = ep.newSession(); err != nil {
			return err
		}
		if ep.options.Datagram {
			ep.setState(StateConnected)
			go s.serveDatagrams()
		}
	}
	ep.connects++
	if ep.options.Datagram {
		s.exchanges.Go(func() { s.exchange(shake, state == StateCompletionPending) })
		return nil
	}
	ep.setState(state)
	if state == StateCompletionPending {
		ep.ia.accepting[s] = acceptance{make(chan struct{}), time.Now().Add(acceptancePrecedence)}
	}
	go s.serve(shake, state == StateCompletionPending)
	return nil
}

func (ep *EP) newSession() (*session, error) {
	ia, o := ep.ia, &ep.options
	if ia.sink == nil && (o.RecvEVD == nil || o.RequestEVD == nil) {
		sink, err := ia.newEVD(EVDOptions{Streams: StreamTransfer})
		if err != nil {
			return nil, err
		}
		ia.sink, sink.discards = sink, true
	}
	qp, err := o.newQP(ia.sink)
	if err != nil {
		return nil, translate(err, SubResourceEP, SubArg1)
	}
	s := &session{ep: ep, qp: qp, stirred: make(chan struct{}, 1), leaving: make(chan struct{}), done: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	ep.session, ep.qualifier, ia.sessions[qp] = s, 0, s
	ep.lockStreams()
	defer ep.unlockStreams()
	if err := cmp.Or(ep.requests.start(s, ia.sink), ep.recvs.start(s, ia.sink)); err != nil {
		s.cancel(err) // some receives are in the queue pair by now, so this has to end as a connection does
	}
	if o.SRQ != nil {
		o.SRQ.dispatchers[ep.recvs.evd]++
	}
	return s, nil
}

func (s *session) serve(shake handshake, passive bool) {
	conn, err := shake(s.ctx, s.qp)
	if err != nil {
		s.end(s.handshakeFailure(err, passive))
		s.reported()
		return
	}
	s.establish(conn.Peer(), passive)
	s.reported()
	deadline, parent := abruptDeadline, context.Background()
	if s.await(conn.Ended()) {
		deadline, parent = gracefulDeadline, s.ctx
	}
	ctx, cancel := context.WithTimeout(parent, deadline)
	defer cancel()
	kind, detail := s.ending(cmp.Or(s.fault(), conn.Close(ctx)))
	if passive && kind == EventDisconnected {
		s.followAcceptances()
	}
	s.end(kind, detail)
}

// fault returns what has broken the session, if anything has.
func (s *session) fault() error {
	if cause := context.Cause(s.ctx); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	if err := s.qp.Err(); !errors.Is(err, verbs.ErrDisconnected) {
		return err
	}
	return nil
}

// ending returns the event for a connection that ended with an error, or without.
func (s *session) ending(err error) (EventKind, EventDetail) {
	if _, failed := errors.AsType[*verbs.QPError](err); failed || err != nil && errors.Is(err, s.fault()) {
		return EventBroken, EventDetail{Err: err}
	}
	// At worst the peer hasn't confirmed, which leaves this end disconnected all the same.
	return EventDisconnected, EventDetail{Err: err}
}

func (s *session) handshakeFailure(err error, passive bool) (EventKind, EventDetail) {
	detail := EventDetail{Err: err}
	rejection, rejected := errors.AsType[*verbs.RejectError](err)
	switch {
	case s.ctx.Err() != nil:
		return s.ending(s.fault())
	case passive:
		return EventAcceptError, detail
	case rejected:
		detail.PrivateData = rejection.PrivateData
		return EventPeerRejected, detail
	case errors.Is(err, datcm.ErrUnreachable):
		return EventUnreachable, detail
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, verbs.ErrTimeout):
		return EventTimedOut, detail
	}
	return EventNonPeerRejected, detail
}

func (s *session) establish(peer datcm.Peer, passive bool) {
	ep := s.ep
	ep.ia.mu.Lock()
	defer ep.ia.mu.Unlock()
	ep.local, ep.remote = peer.Local, peer.Remote
	if s.ctx.Err() != nil {
		return
	}
	var detail EventDetail
	if !passive {
		detail.PrivateData = peer.PrivateData
	}
	ep.setState(StateConnected)
	ep.options.ConnectEVD.deliver(EventEstablished, ep, detail)
}

// await returns when the connection has to end, and reports whether this end has left it gracefully.
func (s *session) await(ended <-chan struct{}) bool {
	requests, leaving := &s.ep.requests, s.leaving
	var drained <-chan struct{}
	for s.qp.Err() == nil {
		select {
		case <-s.ctx.Done():
			return false
		case <-ended:
			return false
		case <-s.stirred:
		case <-drained:
		case <-leaving:
			leaving, drained = nil, requests.beginDraining()
			defer requests.endDraining()
		}
		if leaving == nil && requests.outstanding() == 0 {
			return true
		}
	}
	return false
}

// beginDraining refuses further requests, and has the completions of the rest taken. Each signals the channel.
func (s *stream) beginDraining() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evd.lock()
	defer s.evd.mu.Unlock()
	s.mode, s.drained = modeDraining, make(chan struct{}, 1)
	if s.head.Load() != s.tail {
		s.watching = true
		s.evd.draining++
		s.evd.watch()
	}
	return s.drained
}

func (s *stream) endDraining() {
	s.evd.lock()
	defer s.evd.mu.Unlock()
	if s.drained = nil; s.watching {
		s.watching = false
		s.evd.draining--
		s.evd.unwatch()
	}
}

// end closes the queue pair, flushes the transfers, and only then reports the end of the connection.
func (s *session) end(kind EventKind, detail EventDetail) {
	ep, ia := s.ep, s.ep.ia
	ia.mu.Lock()
	s.closing = true
	ia.mu.Unlock()

	ep.lockStreams()
	recvEVD := ep.recvs.evd
	if ep.recvs.mode = modeEnding; ep.requests.mode == modeLive {
		ep.requests.mode = modeEnding
	}
	ep.unlockStreams()
	if err := s.qp.Close(); err != nil {
		ia.log.Warn("an endpoint's peer may not have all that was sent", "error", err)
	}
	ep.lockStreams()
	ep.requests.stop(modeFlushing)
	ep.recvs.stop(modeFlushing)
	ep.unlockStreams()
	ep.options.PZ.unbindThrough(s)

	ia.mu.Lock()
	defer ia.mu.Unlock()
	s.abort()
	delete(ia.sessions, s.qp)
	if srq := ep.options.SRQ; srq != nil {
		if srq.dispatchers[recvEVD]--; srq.dispatchers[recvEVD] == 0 {
			delete(srq.dispatchers, recvEVD)
		}
	}
	ep.session = nil
	ep.disconnects++
	ep.setState(StateDisconnected)
	close(s.done)
	if kind == EventBroken {
		ia.counts.qpErrors++
	}
	if ep.open.Load() && ia.open.Load() {
		if ep.options.SRQ != nil && (kind == EventDisconnected || kind == EventBroken) && !ep.options.Datagram {
			ep.reportLastReceive(detail)
		}
		ep.options.ConnectEVD.deliver(kind, ep, detail)
	}
}

// reportLastReceive posts the event that some programs wait for before they free an endpoint with a shared receive queue. Most
// never read it, so only so many are kept. The caller has ia.mu.
func (ep *EP) reportLastReceive(detail EventDetail) {
	async := ep.ia.async
	async.lock()
	room := async.queue.len() < max(async.length, defaultLength)
	async.mu.Unlock()
	if room {
		async.deliver(EventEPBroken, ep, detail)
	}
}
