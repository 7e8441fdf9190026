package ibverbs

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// translate stores the completions of the successes among wcs in out, and returns their number.
func (c *cq) translate(wcs []ibv.WC, out []verbs.Completion) (n int) {
	for i := range wcs {
		wc := &wcs[i]
		index := wc.ID >> 32
		if index >= uint64(len(c.ledgers)) {
			n += c.translateUnlisted(wc, &out[n])
			continue
		}
		l, sequence := c.ledgers[index], uint32(wc.ID)
		if l == nil {
			continue
		}
		if tail := l.tail.Load(); sequence-tail >= l.head.Load()-tail {
			continue // It has been flushed already.
		}
		e := l.at(sequence)
		if wc.Status != ibv.WCSuccess || e.status != verbs.StatusSuccess || l.failed {
			l.noteFailure(sequence, statusOf(wc))
			l.owner.completedBadly(wc, e)
			continue
		}
		done := &out[n]
		*done = verbs.Completion{}
		done.ID, done.QP, done.Op = e.id, l.owner.number, e.op
		switch e.op {
		case verbs.OpRecv:
			if done.Len = int(wc.Len); wc.Flags != 0 || l.owner.datagram {
				l.owner.describeReceipt(wc, done)
			}
		case verbs.OpBind:
		default:
			done.Len = int(e.length)
		}
		if !e.silent {
			n++
		}
		sys.Release32(&l.tail, sequence+1)
	}
	return n
}

// translateUnlisted is translate for one completion that has no entry.
func (c *cq) translateUnlisted(wc *ibv.WC, done *verbs.Completion) int {
	if wc.ID&sharedBit == 0 {
		if index := wc.ID &^ asideBit >> 32; index < uint64(len(c.ledgers)) && c.ledgers[index] != nil {
			c.ledgers[index].marked = true
		}
		return 0
	}
	q := c.sharers[wc.QP]
	if q == nil {
		return 0
	}
	id, known := q.shared.vacate(uint32(wc.ID))
	if !known {
		return 0
	}
	*done = verbs.Completion{ID: id, QP: q.number, Op: verbs.OpRecv}
	if wc.Status != ibv.WCSuccess {
		done.Status = statusOf(wc)
		q.spoiled = append(q.spoiled, *done)
		q.completedBadly(wc, &entry{op: verbs.OpRecv, status: done.Status})
		return 0
	}
	done.Len = int(wc.Len)
	q.describeReceipt(wc, done)
	return 1
}

// rxeWithInvalidate is the kernel's own flag, which rxe passes on.
const rxeWithInvalidate = 1 << 2

// describeReceipt adds what came with a message.
func (q *qp) describeReceipt(wc *ibv.WC, done *verbs.Completion) {
	switch {
	case wc.Op == ibv.WCRecvWrite:
		done.Op, done.Immediate = verbs.OpRecvWrite, wc.Immediate()
	case wc.Flags&ibv.WCWithImmediate != 0:
		done.Op, done.Immediate = verbs.OpRecvImmediate, wc.Immediate()
	case wc.Flags&ibv.WCWithInvalidate != 0, q.device.rxe && wc.Flags&rxeWithInvalidate != 0:
		done.Op, done.Invalidated = verbs.OpRecvInvalidate, wc.Invalidated
		q.pd.invalidated(wc.Invalidated)
	}
	if q.datagram {
		done.SourceQP, done.Headerless = wc.SourceQP, wc.Flags&ibv.WCWithGRH == 0
		if q.ethernet {
			done.SourceUDPPort = rocePort
		} else {
			done.SourceLID = wc.SourceLID
		}
	}
}

// statusOf returns the status of a request that can't count as a success.
func statusOf(wc *ibv.WC) verbs.Status {
	switch wc.Status {
	case ibv.WCSuccess, ibv.WCFlushed:
		return verbs.StatusFlushed
	case ibv.WCLocalLength:
		return verbs.StatusLocalLength
	case ibv.WCLocalProtection:
		return verbs.StatusLocalProtection
	case ibv.WCLocalAccess:
		return verbs.StatusLocalAccess
	case ibv.WCBind:
		return verbs.StatusBind
	case ibv.WCBadResponse:
		return verbs.StatusBadResponse
	case ibv.WCRemoteInvalid:
		return verbs.StatusRemoteInvalidRequest
	case ibv.WCRemoteAccess:
		return verbs.StatusRemoteAccess
	case ibv.WCRemoteOperation, ibv.WCRemoteAbort:
		return verbs.StatusRemoteOperation
	case ibv.WCRetryExceeded, ibv.WCResponseTimeout:
		return verbs.StatusRetryExceeded
	case ibv.WCReceiverNotReady:
		return verbs.StatusReceiverNotReady
	}
	return verbs.StatusLocalOperation
}

// completedBadly starts the failure of the queue pair.
func (q *qp) completedBadly(wc *ibv.WC, e *entry) {
	if e.status != verbs.StatusFlushed && q.reported.Load() == nil {
		fault := q.foreseen.Load()
		if fault == nil || fault.Status != e.status {
			fault = &verbs.QPError{Status: e.status, Reason: fmt.Sprintf("%s failed a %v, with status %d and its vendor's code %#x",
				q.device.name, e.op, wc.Status, wc.VendorError)}
		}
		q.reported.CompareAndSwap(nil, fault)
	}
	q.suspect()
}
