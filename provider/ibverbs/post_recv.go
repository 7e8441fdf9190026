package ibverbs

import (
	"fmt"
	"math"
	"slices"

	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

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
	l, b := &q.recv, q.recvs
	for posted < len(requests) && q.attrs.State != verbs.StateError {
		n := l.room(min(len(requests)-posted, len(b.WRs)))
		if n == 0 {
			return posted, verbs.ErrQueueFull
		}
		head := l.head.Load()
		q.describeRecvs(requests[posted : posted+n])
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

// describeRecvs fills the batch and the ledger.
func (q *qp) describeRecvs(requests []verbs.RecvRequest) {
	wrs, entries, tag, sequence := q.recvs.WRs[:len(requests)], q.recv.entries, q.recv.tag, q.recv.head.Load()
	for i := range requests {
		r, wr := &requests[i], &wrs[i]
		wr.ID = tag | uint64(sequence)
		if len(r.Local) == 1 && uint64(r.Local[0].Len-1) < math.MaxUint32 {
			piece, sge := &r.Local[0], wr.First()
			wr.Pieces, sge.Addr, sge.Len, sge.Key = 1, piece.Addr, uint32(piece.Len), piece.Key
		} else {
			wr.Pieces, _ = q.device.list(q.recvs.SGEs[i*q.options.RecvPieces:], r.Local)
		}
		e := &entries[int(sequence)&(len(entries)-1)]
		e.id, e.op, e.status = r.ID, verbs.OpRecv, verbs.StatusSuccess
		sequence++
	}
}
