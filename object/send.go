package object

import (
	"context"
	"fmt"
	"reflect"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/shape"
)

// Send sends *value as one message with a tag. Nothing that the value refers to may change until
// it returns.
//
// Without a large member, it is as [darter.Peer.Send], and doesn't learn what the receiver makes of
// the value. With one, it waits until the receiver has the value, or else has given it up: the
// error is then [darter.ErrDeclined]. So it is if an ordinary receive matches, which gets the message
// without the large members.
func Send[T any](ctx context.Context, peer *darter.Peer, tag uint64, value *T) error {
	return send(ctx, peer, tag, reflect.ValueOf(value))
}

func send(ctx context.Context, peer *darter.Peer, tag uint64, value reflect.Value) error {
	if peer == nil {
		return errNoPeer
	}
	t, err := typeOf(value)
	if err != nil {
		return err
	}
	m, err := t.Encode(value)
	if err != nil {
		return err
	}
	defer m.Release()
	if len(m.Parts()) == 0 {
		return peer.Send(ctx, tag, m.Head(nil))
	}
	return lenderOf(peer).Lend(ctx, tag, m.Parts(), m.Head)
}

var errNoPeer = fmt.Errorf("%w: the peer is nil; to receive from any, give object.Take what Node.Probe returns", darter.ErrInvalid)

// typeOf checks the pointer that a caller has given.
func typeOf(value reflect.Value) (*shape.Type, error) {
	if value.IsNil() {
		return nil, fmt.Errorf("%w: the %v is nil; pass the address of a variable", darter.ErrInvalid, value.Type())
	}
	return shape.Of(value.Type().Elem())
}
