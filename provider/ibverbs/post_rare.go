package ibverbs

import (
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

var (
	errNoReads    = &verbs.QPError{Status: verbs.StatusLocalOperation, Reason: "the connection allows no reads or atomics; raise MaxReads, and the peer's MaxPeerReads"}
	errMisaligned = &verbs.QPError{Status: verbs.StatusRemoteInvalidRequest, Reason: "the target of an atomic isn't aligned to 8 bytes"}
	errBind       = &verbs.QPError{Status: verbs.StatusBind, Reason: "the window is bound already, or the region doesn't cover it with BindWindows and its rights"}
	errInvalidate = &verbs.QPError{Status: verbs.StatusBind, Reason: "the key is not that of a bound window that can be invalidated"}
)

// postRare posts one request that concerns a window, or is sure to fail.
func (q *qp) postRare(r *verbs.SendRequest) (int, error) {
	head := q.send.head.Load()
	wr, e := &q.sends.WRs[0], q.send.at(head)
	*e = entry{id: r.ID, op: r.Op, silent: r.Flags&verbs.Unsignalled != 0}
	wr.ID, wr.Op, wr.Pieces, wr.Invalidate = q.send.tag|uint64(head), opcodes[r.Op], 0, 0
	wr.Flags = q.flags[r.Flags&^verbs.Solicited]
	switch {
	case r.Op == verbs.OpBind:
		return q.postBind(r, wr, e)
	case r.Op == verbs.OpInvalidate && q.pd.invalidated(r.Key):
		wr.Invalidate = r.Key
		return q.submit(1)
	case r.Op == verbs.OpInvalidate:
		return q.postStandIn(wr, e, errInvalidate)
	case q.attrs.MaxReads == 0:
		return q.postStandIn(wr, e, errNoReads)
	}
	return q.postStandIn(wr, e, errMisaligned)
}

func (q *qp) postBind(r *verbs.SendRequest, wr *ibv.SendWR, e *entry) (int, error) {
	q.recv.cq.collect() // The peer may have invalidated the window.
	q.pd.mu.Lock()
	if !q.pd.describeBind(q, r, wr) {
		q.pd.mu.Unlock()
		return q.postStandIn(wr, e, errBind)
	}
	e.length = r.Key
	taken, err := q.submit(1)
	wr.Window, wr.Region = nil, nil // C may free them.
	q.pd.mu.Unlock()
	if taken == 0 {
		q.pd.bindFailed(r.Key)
	}
	return taken, err
}

// postStandIn posts an empty write in place of a request that adapters would fail each in their own way.
// When that completes, so have the requests before it, and the queue pair fails with fault.
func (q *qp) postStandIn(wr *ibv.SendWR, e *entry, fault *verbs.QPError) (int, error) {
	q.describeEmpty(wr, ibv.SendSignalled)
	e.status, e.silent = fault.Status, false
	q.foreseen.Store(fault)
	taken, err := q.submit(1)
	if taken == 1 {
		q.sending = false
	}
	return taken, err
}

// emptyKey goes with an access of no bytes, which needs none. To some iWARP adapters, 0 is special.
const emptyKey = 1

func (q *qp) describeEmpty(wr *ibv.SendWR, flags uint32) {
	wr.Op, wr.Pieces, wr.Flags = ibv.OpWrite, 0, flags
	wr.SetRemote(0, emptyKey)
}

// postAside posts an empty write that has no entry, and reports whether the library took it.
func (q *qp) postAside(flags uint32) bool {
	wr := &q.sends.WRs[0]
	q.describeEmpty(wr, flags)
	wr.ID = asideBit | q.send.tag
	_, err := q.sends.Post(q.raw, 1)
	return err == nil
}
