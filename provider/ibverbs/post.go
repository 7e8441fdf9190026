package ibverbs

import (
	"errors"
	"fmt"
	"math"
	"runtime"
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
	wrs, entries, tag := q.sends.WRs[:len(requests)], q.send.entries, q.send.tag
	sequence, plainOps := q.send.head.Load(), q.plainOps
	for i := range requests {
		r, wr := &requests[i], &wrs[i]
		wr.ID, wr.Op, wr.Flags = tag|uint64(sequence), opcodes[r.Op&15], q.flags[r.Flags&7]
		wr.SetImmediate(r.Immediate)
		wr.SetRemote(r.Remote.Addr, r.Remote.Key)
		if plainOps>>(r.Op&15)&1 == 0 && !q.describeOperands(r, wr) {
			return i
		}
		var length uint32
		if sge := wr.First(); len(r.Local) == 1 && r.Local[0].Len > 0 {
			piece := &r.Local[0]
			length = uint32(piece.Len)
			wr.Pieces, sge.Addr, sge.Len, sge.Key = 1, piece.Addr, length, piece.Key
		} else if len(r.Inline) > 0 {
			length = uint32(len(r.Inline))
			if wr.Pieces = 1; len(r.Inline) <= q.inline {
				sge.Addr, sge.Len, sge.Key, wr.Flags = sys.Address(r.Inline), length, 0, wr.Flags|ibv.SendInline
			} else {
				*sge = q.bounce.keep(int(sequence)&(len(entries)-1), r.Inline)
			}
		} else {
			wr.Pieces, length = q.device.list(q.sends.SGEs[i*q.options.SendPieces:], r.Local)
			if length == 0 && r.Remote.Key == 0 && !q.datagram {
				wr.SetRemote(0, emptyKey)
			}
		}
		e := &entries[int(sequence)&(len(entries)-1)]
		e.id, e.length, e.op, e.silent, e.status = r.ID, length, r.Op, r.Flags&verbs.Unsignalled != 0, verbs.StatusSuccess
		sequence++
	}
	return len(requests)
}

// connectedOps need no describeOperands on a connection.
const connectedOps = 1<<verbs.OpSend | 1<<verbs.OpSendImmediate | 1<<verbs.OpWrite | 1<<verbs.OpWriteImmediate

// describeOperands adds what only some operations have, unless the request is for postRare.
func (q *qp) describeOperands(r *verbs.SendRequest, wr *ibv.SendWR) bool {
	switch r.Op {
	case verbs.OpSend, verbs.OpSendImmediate:
		q.address(wr, r.To)
	case verbs.OpSendInvalidate:
		wr.Invalidate = r.Key
	case verbs.OpRead:
		return q.attrs.MaxReads > 0
	case verbs.OpFetchAdd, verbs.OpCompareSwap:
		wr.AtomicAddr, wr.AtomicKey, wr.CompareOrAdd, wr.Swap = r.Remote.Addr, r.Remote.Key, r.Add, r.Swap
		if r.Op == verbs.OpCompareSwap {
			wr.CompareOrAdd = r.Compare
		}
		return q.attrs.MaxReads > 0 && r.Remote.Addr%8 == 0
	default:
		return false
	}
	return true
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
	// Some libraries refuse every post once the connection has ended, and then that is the cause.
	if state, _ := q.raw.State(); refused && state > ibv.StateReset && state <= ibv.StateRTS {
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
		return l.cq.addFlushed(verbs.Completion{ID: e.id, QPN: q.number, Op: e.op, Status: verbs.StatusFlushed}, int(l.limit))
	}
	if l.room(1) == 0 {
		return false
	}
	l.withhold(e)
	return true
}
