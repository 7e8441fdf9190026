package ipoib

import (
	"errors"
	"io"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

const (
	// receives is how many datagrams a queue has room for.
	receives = 1024
	// batches is how many can be on their way out at once.
	batches = 4

	cacheLine = 64
)

// A lane is a queue's objects on the device. Its memory holds the batches, and then a slot for each receive.
type lane struct {
	cq      *verbs.CQ
	qp      *verbs.QP
	mr      *verbs.MR
	slots   [receives]verbs.Piece
	objects []io.Closer
}

// open leaves the lane ready, with every receive posted. It must be closed even after an error.
func (l *lane) open(device *verbs.Device, pd *verbs.PD) (err error) {
	// A slot fits the device's longest datagram, since on an adapter one that doesn't fit fails the queue pair.
	slot := alignUp(verbs.GRHSize + device.Limits().DatagramSize)
	if l.mr, err = pd.Alloc(batches*batchSize+receives*slot, verbs.MROptions{Access: verbs.LocalWrite}); err != nil {
		return err
	}
	l.objects = append(l.objects, l.mr)
	if l.cq, err = device.NewCQ(verbs.CQOptions{Depth: receives + batches*batchRequests}); err != nil {
		return err
	}
	l.objects = append(l.objects, l.cq)
	l.qp, err = pd.NewQP(verbs.QPOptions{
		Type: verbs.Datagram, SendCQ: l.cq, SendDepth: batches * batchRequests, RecvDepth: receives, SendPieces: 2, RecvPieces: 1,
	})
	if err != nil {
		return err
	}
	l.objects = append(l.objects, l.qp)

	requests := make([]verbs.RecvRequest, receives)
	for n := range requests {
		l.slots[n] = l.mr.Slice(batches*batchSize+n*slot, slot)
		requests[n] = l.receive(uint64(n))
	}
	if _, err := l.qp.PostRecv(requests); err != nil {
		return err
	}
	if err := l.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive, QKey: QKey}, verbs.AttrState|verbs.AttrQKey); err != nil {
		return err
	}
	return l.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState)
}

func alignUp(n int) int { return (n + cacheLine - 1) &^ (cacheLine - 1) }

func (l *lane) receive(slot uint64) verbs.RecvRequest {
	return verbs.RecvRequest{ID: slot, Local: l.slots[slot : slot+1]}
}

// received returns the bytes of a completed receive.
func (l *lane) received(c *verbs.Completion) []byte {
	return l.mr.Bytes()[l.slots[c.ID].Addr-l.mr.Addr():][:c.Len]
}

func (l *lane) close() (err error) {
	for _, object := range slices.Backward(l.objects) {
		err = errors.Join(err, object.Close())
	}
	return err
}
