package datcm

import (
	"errors"
	"io"
	"slices"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

type kitOptions struct {
	// datagram chooses the type, and gives sends and receives one completion queue.
	datagram                  bool
	sends, receives, slotSize int
}

// A kit is a queue pair of the manager's own, with all that it needs. Its memory is a row of slots, those for
// sends first, and a request's ID is its slot.
type kit struct {
	kitOptions
	pd             *verbs.PD
	memory         *verbs.MR
	sendCQ, recvCQ *verbs.CQ
	qp             *verbs.QP
	held           []io.Closer
}

// newKit returns one in StateInit, with its receives posted.
func newKit(device *verbs.Device, options kitOptions) (*kit, error) {
	k := &kit{kitOptions: options}
	err := k.build(device)
	for slot := k.sends; slot < k.sends+k.receives && err == nil; slot++ {
		err = k.expect(slot)
	}
	if err != nil {
		return nil, errors.Join(err, k.close())
	}
	return k, nil
}

func (k *kit) build(device *verbs.Device) (err error) {
	slots := k.sends + k.receives
	if k.pd, err = device.NewPD(); err != nil {
		return err
	}
	k.held = append(k.held, k.pd)
	if k.memory, err = k.pd.Register(make([]byte, slots*k.slotSize), verbs.MROptions{Access: verbs.LocalWrite}); err != nil {
		return err
	}
	k.held = append(k.held, k.memory)
	if k.sendCQ, err = device.NewCQ(verbs.CQOptions{Depth: slots}); err != nil {
		return err
	}
	k.held = append(k.held, k.sendCQ)
	options := verbs.QPOptions{SendCQ: k.sendCQ, SendDepth: k.sends, RecvDepth: k.receives, SendPieces: 1, RecvPieces: 1}
	if k.datagram {
		options.Type, k.recvCQ = verbs.Datagram, k.sendCQ
	} else {
		if k.recvCQ, err = device.NewCQ(verbs.CQOptions{Depth: k.receives}); err != nil {
			return err
		}
		k.held = append(k.held, k.recvCQ)
	}
	options.RecvCQ = k.recvCQ
	if k.qp, err = k.pd.NewQP(options); err == nil {
		k.held = append(k.held, k.qp)
	}
	return err
}

func (k *kit) slot(i int) []byte { return k.memory.Bytes()[i*k.slotSize:][:k.slotSize:k.slotSize] }

// expect posts a receive.
func (k *kit) expect(slot int) error {
	_, err := k.qp.PostRecv([]verbs.RecvRequest{{ID: uint64(slot), Local: []verbs.Piece{k.memory.Slice(slot*k.slotSize, k.slotSize)}}})
	return err
}

// received returns the bytes of a receive, which are good until its slot is posted again.
func (k *kit) received(c verbs.Completion) []byte { return k.slot(int(c.ID))[:c.Len] }

// post sends a message that fits a slot.
func (k *kit) post(slot int, m wire.Message, to verbs.Destination) error {
	size := len(m.Append(k.slot(slot)[:0]))
	_, err := k.qp.PostSend([]verbs.SendRequest{{ID: uint64(slot), Local: []verbs.Piece{k.memory.Slice(slot*k.slotSize, size)}, To: to}})
	return err
}

func (k *kit) close() (err error) {
	for _, object := range slices.Backward(k.held) {
		err = errors.Join(err, object.Close())
	}
	k.held = nil
	return err
}
