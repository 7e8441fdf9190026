package nd

import (
	"errors"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

// QueuePairOptions are the arguments of CreateQueuePair, or with Shared those of CreateQueuePairWithSrq.
type QueuePairOptions struct {
	ReceiveQueue, InitiatorQueue   *CompletionQueue
	Shared                         *SharedQueue
	Context                        uint64
	ReceiveDepth, InitiatorDepth   uint32
	ReceivePieces, InitiatorPieces uint32
	Inline                         uint32
}

func (o *QueuePairOptions) check(a *Adapter) Status {
	piecesAt := 8
	if o.Shared != nil {
		piecesAt = 7
	}
	switch l := &a.limits; {
	case o.ReceiveQueue == nil || o.ReceiveQueue.adapter != a:
		return InvalidArgument(2)
	case o.InitiatorQueue == nil || o.InitiatorQueue.adapter != a:
		return InvalidArgument(3)
	case o.Shared != nil && o.Shared.adapter != a:
		return InvalidArgument(4)
	case exceeds(o.ReceiveDepth, l.QueueDepth):
		return InvalidArgument(5)
	case exceeds(o.InitiatorDepth, l.QueueDepth):
		return InvalidArgument(6)
	case exceeds(o.ReceivePieces, l.Pieces):
		return InvalidArgument(7)
	case exceeds(o.InitiatorPieces, l.Pieces):
		return InvalidArgument(piecesAt)
	case exceeds(o.Inline, l.Inline):
		return InvalidArgument(piecesAt + 1)
	}
	return Success
}

// minPieces is what a queue takes whatever it was made for. Adapters round up too, and programs have come to count on it.
const minPieces = 4

// atLeastOne keeps verbs from taking zero for its default.
func atLeastOne(n uint32) int { return max(int(n), 1) }

// A QueuePair is one end of a connection. It serves for one connection only.
type QueuePair struct {
	adapter *Adapter
	qp      *verbs.QP
	staged  driver.Staged
	options QueuePairOptions

	initiator initiator
	receiver  receiver
	// open says that requests may be initiated. It outlasts a failure, after which they are canceled.
	open atomic.Bool
	// explained says that no further result need tell why the connection ended.
	explained atomic.Bool

	// Guarded by the adapter's lock:
	connector *Connector
	used      bool // it has been connected, or has sent an acceptance
}

// NewQueuePair returns a queue pair, which the caller must release.
func (a *Adapter) NewQueuePair(o QueuePairOptions) (*QueuePair, Status) {
	if status := o.check(a); status != Success {
		return nil, status
	}
	o.InitiatorPieces, o.ReceivePieces = max(o.InitiatorPieces, minPieces), max(o.ReceivePieces, minPieces)
	options := verbs.QPOptions{
		SendCQ: o.InitiatorQueue.cq, SendDepth: atLeastOne(o.InitiatorDepth), SendPieces: int(o.InitiatorPieces),
		RecvCQ: o.ReceiveQueue.cq, RecvDepth: atLeastOne(o.ReceiveDepth), RecvPieces: int(o.ReceivePieces),
		MaxInline: atLeastOne(o.Inline),
	}
	if o.Shared != nil {
		options.SRQ = o.Shared.srq
	}
	qp, err := a.pd.NewQP(options)
	if err != nil {
		return nil, a.provider.report(err)
	}
	q := &QueuePair{adapter: a, qp: qp, staged: driver.Behind(qp).(driver.Staged), options: o}
	q.staged.HoldReady()
	q.initiator.init(o.InitiatorPieces, o.Inline)
	q.receiver.init(a, o.ReceivePieces, qp.PostRecv)
	o.ReceiveQueue.attach(q)
	o.InitiatorQueue.attach(q)
	if o.Shared != nil {
		o.Shared.users.join()
	}
	a.users.join()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.queuePairs[qp] = q
	return q, Success
}

// Flush cancels the outstanding requests, and ends the connection or the attempt to make one. A queue pair that
// hasn't been used still can be.
func (q *QueuePair) Flush() Status {
	a := q.adapter
	q.lockSettled()
	defer a.mu.Unlock()
	q.receiver.mu.Lock()
	defer q.receiver.mu.Unlock()
	err := q.enter(verbs.StateError)
	if !q.used {
		err = errors.Join(err, q.enter(verbs.StateReset), q.enter(verbs.StateInit))
	}
	q.checkEnded()
	return a.provider.report(err)
}

func (q *QueuePair) enter(state verbs.State) error {
	return q.qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState)
}

// lockSettled takes the adapter's lock once no handshake has the queue pair.
func (q *QueuePair) lockSettled() {
	for {
		q.adapter.mu.Lock()
		c := q.connector
		if c == nil || c.state != connecting && c.state != accepting {
			return
		}
		handshake := c.task
		q.adapter.mu.Unlock()
		handshake.stop()
	}
}

// checkEnded tells the connector if the connection is over. The caller holds the adapter's lock.
func (q *QueuePair) checkEnded() {
	if c := q.connector; c != nil && q.used && q.qp.Err() != nil {
		c.ended()
	}
}

// explain returns the status for a request that has failed. Programs ignore canceled requests, so if the connection has
// failed and no result has said so yet, this one does.
func (q *QueuePair) explain(kind RequestType, status Status) Status {
	switch {
	case status != Canceled:
		q.explained.Store(true)
	case kind != TypeBind && kind != TypeInvalidate && !q.explained.Load(): // those two never involve the peer
		if failure := failureStatus(q.qp.Err()); failure != Canceled && !q.explained.Swap(true) {
			return failure
		}
	}
	return status
}

// Release disconnects the queue pair, and lets go of it. Its outstanding requests complete as canceled. It waits for the
// peer to take what has completed as sent, as [verbs.QP.Close] does.
func (q *QueuePair) Release() {
	a, number := q.adapter, q.qp.Number()
	q.lockSettled()
	var parting *task
	if c := q.connector; c != nil {
		parting = c.task
		c.ended()
		c.detach()
	}
	delete(a.queuePairs, q.qp)
	a.mu.Unlock()

	parting.stop()
	a.warn(q.qp.Close())
	q.options.ReceiveQueue.detach(number)
	q.options.InitiatorQueue.detach(number)
	if q.options.Shared != nil {
		q.options.Shared.leave()
	}
	a.leave()
}
