package ibverbs

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"syscall"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

var opcodes = [16]uint32{
	verbs.OpSend: ibv.OpSend, verbs.OpSendImmediate: ibv.OpSendImmediate, verbs.OpSendInvalidate: ibv.OpSendInvalidate,
	verbs.OpWrite: ibv.OpWrite, verbs.OpWriteImmediate: ibv.OpWriteImmediate, verbs.OpRead: ibv.OpRead,
	verbs.OpFetchAdd: ibv.OpFetchAdd, verbs.OpCompareSwap: ibv.OpCompareSwap,
	verbs.OpBind: ibv.OpBind, verbs.OpInvalidate: ibv.OpInvalidate,
}

// sendFlags translates every combination of verbs.Flags.
func (d *device) sendFlags() (table [8]uint32) {
	for i := range table {
		flags := verbs.Flags(i)
		if d.siw {
			// The gate is the fence, and counts completions. And siw lends the pages of an unsignalled request to
			// TCP, which still reads them when a later request has completed.
			flags &= verbs.Solicited
		}
		if flags&verbs.Unsignalled == 0 {
			table[i] |= ibv.SendSignalled
		}
		if flags&verbs.Fence != 0 {
			table[i] |= ibv.SendFence
		}
		if flags&verbs.Solicited != 0 {
			table[i] |= ibv.SendSolicited
		}
	}
	return table
}

func (q *qp) PostSend(requests []verbs.SendRequest) (posted int, err error) {
	q.mu.Lock()
	if q.gate == nil {
		posted, err = q.postSend(requests)
	} else {
		posted, err = q.postThroughGate(requests)
	}
	q.mu.Unlock()
	runtime.KeepAlive(requests) // The library reads inline data by its address.
	return posted, err
}

func (q *qp) postSend(requests []verbs.SendRequest) (posted int, _ error) {
	for q.sending {
		if posted == len(requests) {
			return posted, nil
		}
		n := q.send.room(min(len(requests)-posted, len(q.sends.WRs)))
		if n == 0 {
			return posted, verbs.ErrQueueFull
		}
		var taken int
		var err error
		if n = q.describe(requests[posted : posted+n]); n > 0 {
			taken, err = q.submit(n)
		} else {
			taken, err = q.postRare(&requests[posted])
		}
		if posted += taken; err != nil {
			taken, err = q.postFailed(&q.send, taken < max(n, 1), err)
			if posted += taken; err != nil {
				return posted, err
			}
		}
	}
	taken, err := q.postUnready(requests[posted:])
	return posted + taken, err
}

// describe fills the batch and the ledger, up to the first request that is for postRare.
func (q *qp) describe(requests []verbs.SendRequest) int {
	l, b, pieces := &q.send, q.sends, q.options.SendPieces
	head, wrs := l.head.Load(), b.WRs[:len(requests)]
	for i := range requests {
		r, wr, sequence := &requests[i], &wrs[i], head+uint32(i)
		flags := q.flags[r.Flags&7]
		switch r.Op {
		case verbs.OpSend, verbs.OpSendImmediate:
			if q.datagram {
				q.address(wr, r.To)
			}
		case verbs.OpWrite, verbs.OpWriteImmediate, verbs.OpSendInvalidate:
			wr.SetRemote(r.Remote.Addr, r.Remote.Key)
		case verbs.OpRead:
			if q.attrs.MaxReads == 0 {
				return i
			}
			wr.SetRemote(r.Remote.Addr, r.Remote.Key)
		case verbs.OpFetchAdd, verbs.OpCompareSwap:
			if q.attrs.MaxReads == 0 || r.Remote.Addr%8 != 0 {
				return i
			}
			wr.AtomicAddr, wr.AtomicKey, wr.CompareOrAdd, wr.Swap = r.Remote.Addr, r.Remote.Key, r.Add, r.Swap
			if r.Op == verbs.OpCompareSwap {
				wr.CompareOrAdd = r.Compare
			}
		default:
			return i
		}
		if wr.SetImmediate(r.Immediate); r.Op == verbs.OpSendInvalidate {
			wr.Invalidate = r.Key
		}
		var length uint32
		if len(r.Inline) > 0 {
			length, flags = uint32(len(r.Inline)), flags|ibv.SendInline
			wr.Pieces, b.SGEs[i*pieces] = 1, ibv.SGE{Addr: sys.Address(r.Inline), Len: length}
		} else {
			wr.Pieces, length = q.device.list(b.SGEs[i*pieces:], r.Local)
		}
		wr.ID, wr.Op, wr.Flags = l.tag|uint64(sequence), opcodes[r.Op&15], flags
		e := l.at(sequence)
		e.id, e.length, e.op, e.silent, e.status = r.ID, length, r.Op, r.Flags&verbs.Unsignalled != 0, verbs.StatusSuccess
	}
	return len(requests)
}

func (q *qp) address(wr *ibv.SendWR, to verbs.Destination) {
	if to.QKey&verbs.OwnQKey != 0 {
		to.QKey = q.attrs.QKey // rxe wouldn't.
	}
	wr.SetDestination(driver.BehindAH(to.AH).(*ah).raw, to.QPN, to.QKey)
}

// list stores pieces in sges, but for empty ones: to some adapters a length of zero means 2 GiB.
func (d *device) list(sges []ibv.SGE, pieces []verbs.Piece) (n int32, length uint32) {
	for _, piece := range pieces {
		if piece.Len > 0 {
			size := uint32(min(uint64(piece.Len), math.MaxUint32))
			sges[n] = ibv.SGE{Addr: piece.Addr, Len: size, Key: piece.Key}
			n, length = n+1, length+size
		}
	}
	if n == 0 && d.siw {
		n, sges[0] = 1, ibv.SGE{} // It would refuse a receive, and give a read an earlier request's piece.
	}
	return n, length
}

// submit posts the first n requests of the batch, whose entries are written.
func (q *qp) submit(n int) (int, error) {
	head := q.send.head.Load()
	// A request can complete before the post returns.
	sys.Release32(&q.send.head, head+uint32(n))
	taken, err := q.sends.Post(q.raw, n)
	if err != nil {
		q.send.head.Store(head + uint32(taken))
	}
	return taken, err
}

// postFailed deals with a library's error in a post, and returns how many more requests count as taken. If it
// refused one, that has the next entry of l.
func (q *qp) postFailed(l *ledger, refused bool, err error) (int, error) {
	if refused && errors.Is(err, syscall.ENOMEM) {
		return 0, verbs.ErrQueueFull
	}
	taken := 0
	// On iWARP a post fails when the connection has ended, and then that is the cause.
	if refused && (!q.device.iwarp || errors.Is(err, syscall.EINVAL)) {
		e := *l.at(l.head.Load())
		e.status, taken = verbs.StatusLocalOperation, 1
		l.withhold(e)
		q.reported.CompareAndSwap(nil, &verbs.QPError{
			Status: e.status, Reason: fmt.Sprintf("the library of %s refused a %v: %v", q.device.name, e.op, err),
		})
	}
	q.end(endedUnexplained)
	return taken, nil
}

// postUnready takes the requests that the adapter is not to get.
func (q *qp) postUnready(requests []verbs.SendRequest) (int, error) {
	switch {
	case q.closed:
		return 0, verbs.ErrClosed
	case q.attrs.State < verbs.StateReadyToSend:
		return 0, fmt.Errorf("%w: the queue pair is in %q, but sends only in %q; connect it first",
			verbs.ErrState, q.attrs.State, verbs.StateReadyToSend)
	}
	for i := range requests {
		if !q.doom(&q.send, entry{id: requests[i].ID, op: requests[i].Op}) {
			return i, verbs.ErrQueueFull
		}
	}
	return len(requests), nil
}

// doom takes a request that is to be flushed, if there is room.
func (q *qp) doom(l *ledger, e entry) bool {
	if q.attrs.State == verbs.StateError {
		return l.cq.addFlushed(verbs.Completion{ID: e.id, QP: q.number, Op: e.op, Status: verbs.StatusFlushed}, int(l.limit))
	}
	if l.room(1) == 0 {
		return false
	}
	l.withhold(e)
	return true
}

func (q *qp) PostRecv(requests []verbs.RecvRequest) (int, error) {
	q.mu.Lock()
	posted, err := q.postRecv(requests)
	if q.attrs.State == verbs.StateInit && !q.datagram {
		q.remember(requests[:posted])
	}
	q.mu.Unlock()
	return posted, err
}

func (q *qp) remember(requests []verbs.RecvRequest) {
	for _, r := range requests {
		q.early = append(q.early, verbs.RecvRequest{ID: r.ID, Local: slices.Clone(r.Local)})
	}
}

func (q *qp) postRecv(requests []verbs.RecvRequest) (posted int, _ error) {
	switch {
	case q.closed:
		return 0, verbs.ErrClosed
	case q.attrs.State == verbs.StateReset:
		return 0, fmt.Errorf("%w: the queue pair is in %q; move it to %q first", verbs.ErrState, verbs.StateReset, verbs.StateInit)
	}
	l, b, pieces := &q.recv, q.recvs, q.options.RecvPieces
	for posted < len(requests) && q.attrs.State != verbs.StateError {
		n := l.room(min(len(requests)-posted, len(b.WRs)))
		if n == 0 {
			return posted, verbs.ErrQueueFull
		}
		head := l.head.Load()
		for i := range n {
			r, wr, sequence := &requests[posted+i], &b.WRs[i], head+uint32(i)
			wr.ID = l.tag | uint64(sequence)
			wr.Pieces, _ = q.device.list(b.SGEs[i*pieces:], r.Local)
			e := l.at(sequence)
			e.id, e.op, e.status = r.ID, verbs.OpRecv, verbs.StatusSuccess
		}
		sys.Release32(&l.head, head+uint32(n))
		taken, err := b.Post(q.raw, n)
		if posted += taken; err != nil {
			l.head.Store(head + uint32(taken))
			taken, err = q.postFailed(l, taken < n, err)
			if posted += taken; err != nil {
				return posted, err
			}
		}
	}
	for ; posted < len(requests); posted++ {
		if !q.doom(l, entry{id: requests[posted].ID, op: verbs.OpRecv}) {
			return posted, verbs.ErrQueueFull
		}
	}
	return posted, nil
}
