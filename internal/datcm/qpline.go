package datcm

import (
	"bytes"
	"context"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// A qpLine is a line on a reliable connection.
type qpLine struct{ *kit }

// qpLineReceives is the most messages that one end of an exchange for datagrams gets.
const qpLineReceives = 2

// newQPLine returns one whose queue pair is ready to be connected.
func newQPLine(device *verbs.Device) (qpLine, error) {
	k, err := newKit(device, kitOptions{sends: 1, receives: qpLineReceives, slotSize: wire.MaxSize})
	return qpLine{k}, err
}

// send waits for the completion, whatever that says: a failure shows at the next receive, and a peer may hang up
// as soon as it has the last message.
func (l qpLine) send(ctx context.Context, m wire.Message) error {
	if err := l.post(0, m, verbs.Destination{}); err != nil {
		return err
	}
	if _, err := l.sendCQ.Wait(ctx, make([]verbs.Completion, 1)); err != nil {
		return causeOr(ctx, err)
	}
	return nil
}

func (l qpLine) receive(ctx context.Context) (wire.Message, error) {
	done := make([]verbs.Completion, 1)
	if _, err := l.recvCQ.Wait(ctx, done); err != nil {
		return wire.Message{}, causeOr(ctx, err)
	}
	if done[0].Status != verbs.StatusSuccess {
		return wire.Message{}, errHungUp
	}
	return wire.Parse(bytes.Clone(l.received(done[0])))
}

// close has nobody to report to, and an error would only say that the peer is slow.
func (l qpLine) close() { _ = l.kit.close() }

// causeOr returns why ctx has ended, or else err.
func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
