package ibverbs

import (
	"cmp"
	"fmt"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// translate stores the completions of the successes among wcs in out, and returns their number.
func (c *cq) translate(wcs []ibv.WC, out []verbs.Completion) (n int) {
	for len(wcs) > 0 {
		taken, made := 1, 0
		if index := wcs[0].ID >> 32; index >= uint64(len(c.ledgers)) {
			made = c.translateUnlisted(&wcs[0], &out[n])
		} else if l := c.ledgers[index]; l != nil {
			if taken, made = l.settle(wcs, out[n:]); taken == 0 {
				taken = 1
				l.doubt(&wcs[0])
			}
		}
		wcs, n = wcs[taken:], n+made
	}
	return n
}

// settle is translate for as long as wcs has successes of this ledger.
func (l *ledger) settle(wcs []ibv.WC, out []verbs.Completion) (taken, made int) {
	if l.failed {
		return 0, 0
	}
	q, entries, tail, head := l.owner, l.entries, l.tail.Load(), l.head.Load()
	for ; taken < len(wcs); taken++ {
		wc := &wcs[taken]
		sequence := uint32(wc.ID)
		e := &entries[int(sequence)&(len(entries)-1)]
		if wc.ID^uint64(sequence) != l.tag || wc.Status != ibv.WCSuccess || sequence-tail >= head-tail || e.status != verbs.StatusSuccess {
			break
		}
		if tail = sequence + 1; e.silent {
			continue
		}
		done := &out[made]
		made++
		*done = verbs.Completion{}
		done.ID, done.QPN, done.Op = e.id, q.number, e.op
		if e.op == verbs.OpRecv {
			if done.Len = int(wc.Len); wc.Flags != 0 || q.datagram {
				q.describeReceipt(wc, done)
			}
		} else if e.op != verbs.OpBind {
			done.Len = int(e.length)
		}
	}
	sys.Release32(&l.tail, tail)
	return taken, made
}

// doubt takes a completion that settle didn't: a failure, unless its entry has been flushed already.
func (l *ledger) doubt(wc *ibv.WC) {
	if sequence, tail := uint32(wc.ID), l.tail.Load(); sequence-tail < l.head.Load()-tail {
		l.noteFailure(sequence, statusOf(wc))
		l.owner.completedBadly(wc, l.at(sequence))
	}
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
	*done = verbs.Completion{ID: id, QPN: q.number, Op: verbs.OpRecv}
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
		done.SourceQPN, done.Headerless = wc.SourceQP, wc.Flags&ibv.WCWithGRH == 0
		if q.ethernet {
			done.SourceUDPPort = ib.Port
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

var causes = map[verbs.Status]string{
	verbs.StatusLocalLength:          "the message is longer than its receive, or than the adapter takes",
	verbs.StatusLocalProtection:      "a piece has a wrong key, leaves its region, or lacks LocalWrite",
	verbs.StatusLocalAccess:          "the peer tried an access that this end doesn't allow",
	verbs.StatusBind:                 "the adapter refused the window",
	verbs.StatusBadResponse:          "the peer broke the protocol",
	verbs.StatusRemoteInvalidRequest: "the peer's receive is too short, or its queue pair doesn't allow the operation",
	verbs.StatusRemoteAccess:         "the peer refused the key, the bounds or the rights",
	verbs.StatusRemoteOperation:      "the peer's receive has a bad piece, or its adapter failed",
	verbs.StatusRetryExceeded:        "the peer didn't answer; check that it is alive, and the network's MTU and flow control",
	verbs.StatusReceiverNotReady:     "the peer posted no receive in time",
}

// completedBadly starts the failure of the queue pair.
func (q *qp) completedBadly(wc *ibv.WC, e *entry) {
	if e.status != verbs.StatusFlushed && q.reported.Load() == nil {
		fault := q.foreseen.Load()
		if fault == nil || fault.Status != e.status {
			fault = &verbs.QPError{Status: e.status, Reason: fmt.Sprintf("a %v failed: %s (%s gave status %d, and its vendor's code %#x)",
				e.op, cmp.Or(causes[e.status], "see dmesg"), q.device.name, wc.Status, wc.VendorError)}
		}
		q.reported.CompareAndSwap(nil, fault)
	}
	q.suspect()
}
