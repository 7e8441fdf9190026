package ibv

import (
	"cmp"
	"syscall"
)

// The calls of this file allocate nothing: each has its frame, and all that C reads or writes, in an
// object that its constructor has put on the heap. Such an object serves one goroutine at a time.

func (f *frame) run(fn function, a, b, c Ref) uintptr {
	f.fn, f.args[0], f.args[1], f.args[2] = fn, uintptr(a), uintptr(b), uintptr(c)
	f.call()
	return f.result
}

// A SendBatch is a list of send requests that is filled and posted again and again.
type SendBatch struct {
	// WRs are the requests. Their fields keep their values from post to post.
	WRs []SendWR
	// SGEs has the pieces of each request in turn, in runs of equal length.
	SGEs  []SGE
	bad   Ref
	frame frame
}

// NewSendBatch returns a batch with room for size requests of so many pieces.
//
//go:noinline
func NewSendBatch(size, pieces int) *SendBatch {
	b := &SendBatch{WRs: make([]SendWR, size), SGEs: make([]SGE, size*pieces)}
	for i := range b.WRs {
		b.WRs[i].next, b.WRs[i].list = &b.WRs[(i+1)%size], &b.SGEs[i*pieces]
	}
	return b
}

// Post is ibv_post_send for the first n requests, at least one. It returns how many were taken.
func (b *SendBatch) Post(q *QP, n int) (int, error) {
	last := &b.WRs[n-1]
	next := last.next
	last.next, b.bad = nil, 0
	result := b.frame.run(q.context.postSend, RefOf(q), RefOf(&b.WRs[0]), RefOf(&b.bad))
	last.next = next
	if int32(result) == 0 {
		return n, nil
	}
	return before(b.WRs[:n], b.bad), codeOf(result)
}

// before returns the number of requests before the bad one. If a library names none, it has queued them
// all, and then failed to tell the device.
func before[WR any](wrs []WR, bad Ref) int {
	for i := range wrs {
		if RefOf(&wrs[i]) == bad {
			return i
		}
	}
	return len(wrs)
}

// A RecvBatch is a [SendBatch] for receives.
type RecvBatch struct {
	// WRs are the requests.
	WRs []RecvWR
	// SGEs has the pieces of each request in turn, in runs of equal length.
	SGEs  []SGE
	bad   Ref
	frame frame
}

// NewRecvBatch returns a batch with room for size requests of so many pieces.
//
//go:noinline
func NewRecvBatch(size, pieces int) *RecvBatch {
	b := &RecvBatch{WRs: make([]RecvWR, size), SGEs: make([]SGE, size*pieces)}
	for i := range b.WRs {
		b.WRs[i].next, b.WRs[i].list = &b.WRs[(i+1)%size], &b.SGEs[i*pieces]
	}
	return b
}

// Post is ibv_post_recv for the first n requests, at least one. It returns how many were taken.
func (b *RecvBatch) Post(q *QP, n int) (int, error) { return b.post(q.context.postRecv, RefOf(q), n) }

// PostShared is Post for a shared receive queue.
func (b *RecvBatch) PostShared(s *SRQ, n int) (int, error) {
	return b.post(s.context.postSRQ, RefOf(s), n)
}

func (b *RecvBatch) post(fn function, queue Ref, n int) (int, error) {
	last := &b.WRs[n-1]
	next := last.next
	last.next, b.bad = nil, 0
	result := b.frame.run(fn, queue, RefOf(&b.WRs[0]), RefOf(&b.bad))
	last.next = next
	if int32(result) == 0 {
		return n, nil
	}
	return before(b.WRs[:n], b.bad), codeOf(result)
}

// PollSize is the most completions that one poll returns.
const PollSize = 64

// A Poller polls and arms completion queues.
type Poller struct {
	wcs   [PollSize]WC
	frame frame
}

// NewPoller returns a poller.
//
//go:noinline
func NewPoller() *Poller { return new(Poller) }

// Poll is ibv_poll_cq for at most n completions, which are valid until the next call.
func (p *Poller) Poll(cq *CQ, n int) ([]WC, error) {
	got := int32(p.frame.run(cq.context.pollCQ, RefOf(cq), Ref(min(n, PollSize)), RefOf(&p.wcs[0])))
	if got < 0 {
		return nil, syscall.EIO
	}
	return p.wcs[:got], nil
}

// Arm is ibv_req_notify_cq.
func (p *Poller) Arm(cq *CQ, solicitedOnly bool) error {
	var only Ref
	if solicitedOnly {
		only = 1
	}
	return codeOf(p.frame.run(cq.context.notifyCQ, RefOf(cq), only, 0))
}

// A Receiver takes the events of a completion channel.
type Receiver struct {
	cq, context Ref
	frame       frame
}

// NewReceiver returns a receiver.
//
//go:noinline
func NewReceiver() *Receiver { return &Receiver{frame: frame{errnoFrom: lib.errnoLocation}} }

// Next is ibv_get_cq_event. It acknowledges the event, so the queue that it names may be gone.
func (r *Receiver) Next(ch *CompChannel) (cq Ref, _ error) {
	if int32(r.frame.run(lib.getCQEvent, RefOf(ch), RefOf(&r.cq), RefOf(&r.context))) != 0 {
		return 0, cmp.Or(syscall.Errno(r.frame.errno), syscall.EIO)
	}
	r.frame.run(lib.ackCQEvents, r.cq, 1, 0)
	return r.cq, nil
}
