package dat

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// A mode says what a stream does with a post.
type mode uint8

const (
	modeClosed   mode = iota // the endpoint is
	modeLive                 // passes it to the queue pair
	modeEarly                // there is no queue pair yet: receives are held, and requests refused
	modeDraining             // refuses it, until the requests before it are done
	modeEnding               // holds it, to be flushed after those in the queue pair
	modeFlushing             // completes it at once, with StatusFlushed
)

// A slot is what a transfer's event needs beyond its completion. With at most four fields, the compiler keeps it in registers.
type slot struct {
	cookie uint64
	bind   *bindRequest
	op     Op
	flags  Flags
}

func (p slot) failed(ep *EP, status Status) Event {
	event := Event{Kind: EventTransfer, Op: p.op, Status: status, Cookie: p.cookie, EP: ep}
	if p.bind != nil {
		p.bind.failed()
		event.Kind, event.Detail = EventBind, &EventDetail{RMR: p.bind.rmr}
	}
	return event
}

type heldTransfer struct {
	slot
	local []verbs.Piece
}

type tally struct{ transfers, bytes uint64 }

// A stream is one direction of an endpoint: its requests, or its receives. Every transfer is signalled to the device, and
// suppressed here, so the stream always knows what is outstanding.
type stream struct {
	ep       *EP
	receives bool

	mu   progress.Owner
	mode mode
	// These change under mu, and only while the stream isn't attached to its dispatcher.
	pz        *PZ
	evd       *EVD
	srq       *SRQ
	depth     uint32
	segments  int
	forbidden Flags
	solicited bool // only a solicited message notifies
	datagrams bool
	session   *session
	qp        *verbs.QP
	id        uint64
	slots     []slot // a power of two of them

	tail   uint32
	held   []heldTransfer
	pieces []verbs.Piece // a copy, so that the caller's don't escape
	send   [1]verbs.SendRequest
	recv   [1]verbs.RecvRequest
	posted [ops]tally

	// These change under the dispatcher's lock.
	head     atomic.Uint32
	drained  chan struct{} // if set, is signalled at each completion
	watching bool          // it is why the dispatcher is watched
	arrived  [ops]tally
}

func (s *stream) slot(number uint32) *slot { return &s.slots[number&uint32(len(s.slots)-1)] }

func (s *stream) recvOp() Op {
	if s.datagrams {
		return OpRecvDatagram
	}
	return OpRecv
}

// post starts a transfer. For a request the caller has filled in the operation and its operands. It needs mu.
func (s *stream) post(p slot, local []verbs.Piece) error {
	if s.mode != modeLive || p.flags&s.forbidden != 0 || len(local) > s.segments {
		return s.postOtherwise(p, local)
	}
	if s.tail-s.head.Load() >= s.depth && !s.makeRoom() {
		return errQueueFull
	}
	s.pieces = s.pieces[:len(local)]
	var bytes uint64
	for i := range local {
		from, to := &local[i], &s.pieces[i]
		to.Addr, to.Len, to.Key = from.Addr, from.Len, from.Key // see EVD.complete
		bytes += uint64(from.Len)
	}
	*s.slot(s.tail) = p
	if err := s.submit(p.flags); err != nil {
		if err = s.resubmit(p.flags, bytes, err); err != nil {
			return err
		}
	}
	s.tail++
	s.posted[p.op].transfers++
	s.posted[p.op].bytes += bytes
	return nil
}

func (s *stream) submit(flags Flags) (err error) {
	if s.receives {
		r := &s.recv[0]
		r.ID, r.Local = s.id|uint64(s.tail), s.pieces
		_, err = s.qp.PostRecv(s.recv[:])
		return err
	}
	r := &s.send[0]
	r.ID, r.Local, r.Flags = s.id|uint64(s.tail), s.pieces, flags.forDevice()
	_, err = s.qp.PostSend(s.send[:])
	return err
}

// resubmit deals with the device's refusal of a post.
func (s *stream) resubmit(flags Flags, bytes uint64, err error) error {
	if errors.Is(err, verbs.ErrQueueFull) {
		s.makeRoom()
		err = s.submit(flags)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, verbs.ErrQueueFull):
		return errQueueFull
	case errors.Is(err, verbs.ErrState):
		return s.ep.wrongState("post a request")
	case errors.Is(err, verbs.ErrLimit) && (s.datagrams || bytes > uint64(s.ep.ia.attrs.Limits.MessageSize)):
		return &Error{Code: ErrLength, Reason: err.Error(), Err: err}
	case errors.Is(err, verbs.ErrLimit):
		return &Error{Code: ErrInvalidParameter, Subtype: SubArg2, Reason: err.Error(), Err: err}
	}
	return translate(err, SubResourceEP, SubArg3)
}

var errQueueFull = &Error{
	Code: ErrInsufficientResources, Subtype: SubResourceMemory,
	Reason: "the endpoint's queue is full; take events, then post again",
}

// makeRoom takes completions that the program has no reason to ask for, such as suppressed ones, and reports whether that
// freed a slot. It goes on until the dispatcher overflows.
func (s *stream) makeRoom() bool {
	s.evd.lock()
	s.evd.reap(s.evd.length + 1)
	s.evd.mu.Unlock()
	return s.tail-s.head.Load() < s.depth
}

func (s *stream) postOtherwise(p slot, local []verbs.Piece) error {
	switch {
	case s.mode == modeClosed:
		return invalidHandle(SubHandleEP)
	case p.flags&s.forbidden&^Unsignalled != 0:
		return failure(ErrInvalidParameter, SubArg5, "the flags %#x are unknown", uint8(p.flags&s.forbidden))
	case p.flags&s.forbidden != 0:
		return failure(ErrInvalidParameter, SubArg5, "Unsignalled needs an endpoint that has it in its options")
	case len(local) > s.segments:
		return tooManySegments(len(local), s.segments)
	case slices.ContainsFunc(local, func(piece verbs.Piece) bool { return piece.Len < 0 }):
		return failure(ErrInvalidParameter, SubArg3, "a segment has a negative length")
	case s.mode == modeFlushing:
		return s.flush(p)
	case !s.receives && s.mode != modeEnding:
		return s.ep.wrongState("post a request")
	case s.pz == nil:
		return failure(ErrInvalidState, SubEPPZ, "the endpoint has no protection zone; give it one with Modify")
	case len(s.held) >= int(s.depth):
		return errQueueFull
	}
	held := heldTransfer{p, make([]verbs.Piece, len(local))}
	copy(held.local, local)
	s.held = append(s.held, held)
	return nil
}

func tooManySegments(n, limit int) error {
	return failure(ErrInvalidParameter, SubArg2, "%d segments, but the queue was made for %d", n, limit)
}

// flush completes a transfer that is posted after the connection has ended.
func (s *stream) flush(p slot) error {
	if s.evd == nil {
		return nil
	}
	s.evd.lock()
	defer s.evd.mu.Unlock()
	if s.evd.queue.len() >= s.evd.length {
		return errQueueFull
	}
	s.evd.push(p.failed(s.ep, StatusFlushed), nil, true)
	return nil
}

// received returns the operation and the value of a successful receive. It needs the dispatcher's lock.
func (s *stream) received(c *verbs.Completion) (op Op, value uint32) {
	switch op = s.recvOp(); c.Op {
	case verbs.OpRecvImmediate:
		if op, value = OpRecvImmediate, c.Immediate; s.datagrams {
			op = OpRecvDatagramImmediate
		}
	case verbs.OpRecvWrite:
		op, value = OpRecvWrite, c.Immediate
	case verbs.OpRecvInvalidate:
		op, value = OpRecvInvalidate, c.Invalidated
		s.pz.invalidated(value)
	}
	s.arrived[op].transfers++
	s.arrived[op].bytes += uint64(c.Len)
	if s.ep.watermarks.Load() != 0 {
		s.ep.passWatermarks(s.session)
	}
	return op, value
}

// start attaches the stream to its dispatcher, and posts the receives that it held. It needs mu.
func (s *stream) start(session *session, sink *EVD) error {
	if s.evd == nil {
		s.evd = sink
	}
	s.session, s.qp, s.mode = session, session.qp, modeLive
	if s.srq == nil {
		s.slots = make([]slot, 1<<bits.Len32(s.depth-1))
		s.pieces = make([]verbs.Piece, 0, s.segments)
	}
	// The numbers start near their end, so that every long run has them wrap early.
	s.tail = math.MaxUint32 - 2*batchSize
	s.head.Store(s.tail)
	s.id = s.evd.attach(s, s.qp.Number())
	for len(s.held) > 0 {
		err := s.post(s.held[0].slot, s.held[0].local)
		if errors.Is(err, errQueueFull) {
			// It was promised a place, whatever other endpoints have left in the device's queue.
			s.evd.lock()
			s.evd.reap(unlimited)
			s.evd.mu.Unlock()
			err = s.post(s.held[0].slot, s.held[0].local)
		}
		if err != nil {
			return err
		}
		s.held = s.held[1:]
	}
	s.held = nil
	return nil
}

// stop completes whatever is left, once the queue pair is closed or if there was none. It needs mu.
func (s *stream) stop(next mode) {
	if s.qp != nil {
		s.evd.detach(s, s.qp.Number())
	}
	if s.evd != nil && len(s.held) > 0 {
		s.evd.lock()
		for _, held := range s.held {
			s.evd.push(held.failed(s.ep, StatusFlushed), nil, true)
		}
		s.evd.mu.Unlock()
	}
	s.mode, s.session, s.qp, s.slots, s.held = next, nil, nil, nil, nil
	s.send[0] = verbs.SendRequest{}
}

// outstanding returns the number of transfers that haven't completed. It locks the stream.
func (s *stream) outstanding() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.qp == nil || s.srq != nil {
		return len(s.held)
	}
	s.evd.lock()
	defer s.evd.mu.Unlock()
	s.evd.reap(s.evd.length)
	return int(s.tail-s.head.Load()) + len(s.held)
}
