package soft

import (
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/verbs"
)

// The reasons for StatusLocalProtection.
const (
	BadPiece     = "a piece has a wrong key, leaves its region or lacks LocalWrite"
	RegionClosed = "a region was closed while a request was using it"
)

// Admit reports whether the Conn may start r, the next request. It holds r back
// for a fence, for the limit on reads, or, if r is local or faulty, until all
// before it are complete. Then it fails a faulty one.
func (qp *QP) Admit(r *workq.Request) bool {
	if qp.Held(r) {
		return false
	}
	if status, reason := qp.fault(r); status != verbs.StatusSuccess {
		qp.FailRequest(r, status, reason)
		return false
	}
	return true
}

// Held reports whether Admit would hold r back.
func (qp *QP) Held(r *workq.Request) bool {
	if qp.Send.Issued() == 0 {
		return false
	}
	if fetches := qp.Send.Fetches(); r.Op >= verbs.OpBind ||
		r.Flags&verbs.Fence != 0 && fetches > 0 || r.Fetches() && fetches >= qp.Attrs.MaxReads {
		return true
	}
	status, _ := qp.fault(r)
	return status != verbs.StatusSuccess
}

func (qp *QP) fault(r *workq.Request) (verbs.Status, string) {
	var need verbs.Access
	if r.Fetches() {
		if qp.Attrs.MaxReads == 0 {
			return verbs.StatusLocalOperation, "the connection allows no reads or atomics; see MaxReads and the peer's MaxPeerReads"
		}
		need = verbs.LocalWrite
	}
	if r.Op < verbs.OpBind && !qp.Memory.Check(r.Pieces, need) {
		return verbs.StatusLocalProtection, BadPiece
	}
	return verbs.StatusSuccess, ""
}

// FailSender fails the oldest send or write that is still to be read from the region
// with the given key, and reports whether there was one.
func (qp *QP) FailSender(key uint32) bool {
	for i := range qp.Send.InFlight() {
		if r := qp.Send.At(i); r.Op <= verbs.OpWriteImmediate && r.Uses(key) {
			qp.FailRequest(r, verbs.StatusLocalProtection, RegionClosed)
			return true
		}
	}
	return false
}

// RunLocal carries out and completes an admitted bind or invalidate. The Conn
// must hold no slice of registered memory.
func (qp *QP) RunLocal(r *workq.Request) {
	var err error
	if r.Op == verbs.OpBind {
		err = qp.Memory.Bind(r.Key, r.Pieces[0], r.Access, qp.quiesce)
	} else {
		err = qp.Memory.Invalidate(r.Key)
	}
	if err != nil {
		qp.FailRequest(r, verbs.StatusBind, err.Error())
		return
	}
	qp.Send.Issue(0)
	qp.Retire(0)
}

// runAlone follows the queueing of a request. A bind or invalidate needs no peer, so it doesn't wait for one to connect.
func (qp *QP) runAlone() {
	if r := qp.Send.Next(); qp.conn == nil && qp.Send.Len() == 1 && r != nil && r.Op >= verbs.OpBind {
		qp.RunLocal(r)
	} else {
		qp.Watch()
	}
}

// Source returns the payload of a request that has it in one place, and can be
// sent without being queued. Otherwise ok is false.
func (qp *QP) Source(r *verbs.SendRequest) (payload []byte, ok bool) {
	switch len(r.Local) {
	case 0:
		return r.Inline, true
	case 1:
		payload, e := qp.Memory.Local(r.Local[0], 0)
		return payload, e != nil
	}
	return nil, false
}

// Gather fills dst from offset in r's payload, or else fails r.
func (qp *QP) Gather(dst []byte, r *workq.Request, offset int) bool {
	if len(r.Inline) > 0 {
		copy(dst, r.Inline[offset:])
	} else if !qp.Memory.Gather(dst, &r.List, offset) {
		qp.FailRequest(r, verbs.StatusLocalProtection, RegionClosed)
		return false
	}
	return true
}
