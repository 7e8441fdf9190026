package verbstest

import (
	"errors"
	"slices"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// A conn is a queue pair with its completion queues, which are separate unless
// the case chooses otherwise.
type conn struct {
	*side
	qp             *verbs.QP
	sendCQ, recvCQ *verbs.CQ
	beacon         *verbs.MR // a few bytes that settle and exercise use
	peerBeacon     verbs.Remote
}

const beaconSize = 64

func (s *side) newCQ(depth int) *verbs.CQ {
	return keep(s, get(s.device.NewCQ(verbs.CQOptions{Depth: depth})))
}

// newConn returns a queue pair that isn't connected yet.
func (s *side) newConn(options verbs.QPOptions) *conn {
	if options.SendCQ == nil {
		options.SendCQ = s.newCQ(0)
	}
	if options.RecvCQ == nil {
		options.RecvCQ = s.newCQ(0)
	}
	qp := get(s.pd.NewQP(options))
	s.qps = append(s.qps, qp)
	return &conn{side: s, qp: qp, sendCQ: options.SendCQ, recvCQ: options.RecvCQ, beacon: s.region(heap, beaconSize)}
}

// connect returns a connection to the other side, which calls it too.
func (s *side) connect() *conn { return s.newConn(verbs.QPOptions{}).establish() }

// establish connects c, while the other side does the same.
func (c *conn) establish() *conn {
	c.handshake(verbs.ConnOptions{})
	return c
}

// bePatient moves the timeout far beyond the case's own. A device that looks at a
// connection in order to time it out would otherwise hide a lost wake-up.
func (c *conn) bePatient() { must(c.qp.Modify(verbs.QPAttrs{Timeout: time.Hour}, verbs.AttrTimeout)) }

func (c *conn) handshake(options verbs.ConnOptions) verbs.ConnInfo {
	info := c.dialOrAccept(options)
	c.swapBeacons()
	return info
}

// dialOrAccept is a handshake that returns as soon as this end is connected.
func (c *conn) dialOrAccept(options verbs.ConnOptions) (info verbs.ConnInfo) {
	c.bePatient()
	if c.initiates {
		info = get(c.qp.Connect(c.ctx, hear[string](c.side), options))
	} else {
		request := c.nextRequest()
		info = request.Info()
		must(request.Accept(c.ctx, c.qp, options))
	}
	return info
}

func (c *conn) swapBeacons() { c.peerBeacon = swap(c.side, c.beacon.Remote(0)) }

// nextRequest tells the other side where to connect, and waits for it to do so.
func (s *side) nextRequest() *verbs.ConnRequest {
	if s.listener == nil {
		s.listener = keep(s, get(s.device.Listen(s.anyPort(), verbs.ListenOptions{})))
	}
	tell(s, s.listener.Addr().String())
	return get(s.listener.Next(s.ctx))
}

// hangUp closes c, so that a loop of connections doesn't pile them up.
func (c *conn) hangUp() {
	must(c.qp.Close())
	c.qps = slices.DeleteFunc(c.qps, func(qp *verbs.QP) bool { return qp == c.qp })
}

func (c *conn) enter(state verbs.State) {
	must(c.qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState))
}

func (c *conn) wantState(want verbs.State) { equal("the state", c.qp.Query().State, want) }

// post posts requests, for all of which there must be room.
func (c *conn) post(requests ...verbs.SendRequest) {
	equal("requests posted", get(c.qp.PostSend(requests)), len(requests))
}

// offer posts one receive.
func (c *conn) offer(id int, local []verbs.Piece) {
	equal("receives posted", get(c.qp.PostRecv([]verbs.RecvRequest{{ID: uint64(id), Local: local}})), 1)
}

// next waits for one completion.
func (s *side) next(cq *verbs.CQ) verbs.Completion {
	var one [1]verbs.Completion
	n, err := cq.Wait(s.ctx, one[:])
	if err != nil || n != 1 {
		failf("waiting for a completion: got %d and the error %v", n, err)
	}
	return one[0]
}

// drained checks that cq holds nothing.
func drained(cq *verbs.CQ) {
	var one [1]verbs.Completion
	require(get(cq.Poll(one[:])) == 0, "unexpected completion %+v", one[0])
}

// quiet checks that cq stays empty for a while.
func quiet(cq *verbs.CQ) {
	time.Sleep(aWhile)
	drained(cq)
}

func lengthOf(r verbs.SendRequest) int {
	if r.LocalPattern != nil {
		return r.LocalPattern.Size()
	}
	n := len(r.Inline)
	for _, piece := range r.Local {
		n += piece.Len
	}
	return n
}

// completed checks that the next completions are the successes of requests,
// leaving out the unsignalled ones.
func (c *conn) completed(requests ...verbs.SendRequest) {
	for _, r := range requests {
		if r.Flags&verbs.Unsignalled != 0 {
			continue
		}
		got := c.next(c.sendCQ)
		want := verbs.Completion{ID: r.ID, Op: r.Op, Len: lengthOf(r)}
		if r.Op == verbs.OpBind {
			want.Len = got.Len // It moves no bytes.
		}
		want.Solicited, want.Immediate = got.Solicited, got.Immediate // They mean something only to receivers.
		c.match(got, want)
	}
}

// do posts requests as one batch, and waits for their success.
func (c *conn) do(requests ...verbs.SendRequest) {
	c.post(requests...)
	c.completed(requests...)
}

// received checks the next completion of a receive.
func (c *conn) received(want verbs.Completion) { c.match(c.next(c.recvCQ), want) }

// message checks that the receive id completes next, with a plain message.
func (c *conn) message(id, length int) {
	c.received(verbs.Completion{ID: uint64(id), Op: verbs.OpRecv, Len: length})
}

func (c *conn) match(got, want verbs.Completion) {
	want.Solicited = want.Solicited && c.caps.ExactSolicited
	if want.QPN = c.qp.Number(); got != want {
		failf("got the completion %+v, want %+v; the queue pair's error is %v", got, want, c.qp.Err())
	}
}

// ended checks that request id completes next on cq, with a status that isn't
// success.
func (c *conn) ended(cq *verbs.CQ, id int, status verbs.Status) {
	got := c.next(cq)
	if c.mayBlur(status) && got.Status != verbs.StatusSuccess {
		status = got.Status
	}
	c.match(verbs.Completion{ID: got.ID, QPN: got.QPN, Status: got.Status}, verbs.Completion{ID: uint64(id), Status: status})
}

// settle returns once the completed writes are in the peer's memory.
func (c *conn) settle() {
	if !c.caps.Acknowledged {
		c.do(read(0, part(c.beacon, beaconSize-1, 1), c.peerBeacon))
	}
}

// exercise checks that a message passes each way. Both sides call it.
func (c *conn) exercise() {
	const id, size = 7000, 24
	inbox := c.beacon.Bytes()[8 : 8+size]
	clear(inbox)
	c.offer(id, part(c.beacon, 8, size))
	seed := int(c.qp.Number())
	peerSeed := swap(c.side, seed)
	c.do(verbs.SendRequest{ID: id, Op: verbs.OpSend, Inline: noise(seed, size)})
	c.message(id, size)
	wantNoise("the message", inbox, peerSeed)
	c.meet()
}

// broken waits for the queue pair to fail, and returns the reason.
func (c *conn) broken() error {
	c.until("the queue pair to fail", func() bool { return c.qp.Err() != nil })
	c.wantState(verbs.StateError)
	return c.qp.Err()
}

func statusOf(err error) verbs.Status {
	fault, ok := errors.AsType[*verbs.QPError](err)
	require(ok, "got the error %v, want a QPError", err)
	return fault.Status
}

// mayBlur reports whether the device may report a failure with status as any other.
func (s *side) mayBlur(status verbs.Status) bool {
	switch status {
	case verbs.StatusLocalLength, verbs.StatusLocalProtection, verbs.StatusLocalAccess,
		verbs.StatusRemoteInvalidRequest, verbs.StatusRemoteAccess, verbs.StatusRemoteOperation:
		return !s.caps.ExactStatus
	}
	return false
}

// failed waits for the queue pair to fail with status.
func (c *conn) failed(status verbs.Status) {
	err := c.broken()
	require(c.mayBlur(status) || statusOf(err) == status, "the queue pair failed with %q, want %q", err, status)
}

// spoiled waits for the queue pair to fail over a refusal, whose status differs between transports.
func (c *conn) spoiled() {
	if err := c.broken(); c.caps.ExactStatus {
		statusOf(err)
	}
}

// alarmed waits for the event of a refusal, and returns its error.
func (c *conn) alarmed() error {
	want := verbs.Event{Kind: verbs.EventQPError, QP: c.qp}
	if !c.caps.ExactStatus && errors.Is(c.broken(), verbs.ErrDisconnected) {
		want.Kind = verbs.EventDisconnected
		return c.event(want).Err
	}
	err := c.event(want).Err
	statusOf(err)
	return err
}

// faulted is failed, for the end that must also get an event.
func (c *conn) faulted(status verbs.Status) {
	err := c.alarmed()
	require(c.mayBlur(status) || statusOf(err) == status, "the event has the error %q, want %q", err, status)
	c.failed(status)
}

// refused posts a request that the peer must refuse with status.
func (c *conn) refused(r verbs.SendRequest, status verbs.Status) {
	c.post(r)
	got := c.next(c.sendCQ)
	equal("the completion's ID", got.ID, r.ID)
	if c.mayBlur(status) && got.Status != verbs.StatusSuccess {
		got.Status = status
	}
	if c.caps.Acknowledged || awaitsResponse(r.Op) {
		require(got.Status == status, "%v: got %q, want %q; the queue pair's error is %v", r.Op, got.Status, status, c.qp.Err())
	} else {
		require(got.Status == status || got.Status == verbs.StatusSuccess || got.Status == verbs.StatusFlushed,
			"%v: got %q, want %q", r.Op, got.Status, status)
	}
	c.failed(status)
}

// onAdapter reports whether the contract's exceptions for adapters apply.
func (s *side) onAdapter() bool { return s.device.Adapter() != "" }

// samePrivate compares private data, which an adapter pads.
func (s *side) samePrivate(what string, got, want []byte) {
	if s.onAdapter() && len(got) > len(want) {
		wantZeros("the padding of "+what, got[len(want):])
		got = got[:len(want)]
	}
	sameBytes(what, got, want)
}
