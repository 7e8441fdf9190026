package object_test

import (
	"context"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
)

func TestASendersRegionStaysWhole(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		ctx := rig.Context(t)
		region, err := a.node.Alloc(large)
		rig.Check(t, err)
		grant, err := region.Grant(0, 8, darter.Read)
		rig.Check(t, err)
		sent, claim := sending(t, a, region.Bytes()), b.claim(t)
		rig.Is(t, region.Close(), darter.ErrInUse)
		var got []byte
		rig.Check(t, b.Get(ctx, make([]byte, 8), grant.Key().At(0)), object.Take(ctx, claim, &got, defaults), <-sent, region.Close())
	})
}

func TestAReceiversRegionsAreHeld(t *testing.T) {
	a, b := pair(t, darter.Options{})
	region, err := b.node.Alloc(large)
	rig.Check(t, err)
	sent := sending(t, a, make([]byte, large))
	borrower := loan.OfClaim.(func(*darter.Claim) loan.Borrower)(b.claim(t))
	rig.Check(t, borrower.Hold([][]byte{make([]byte, 8), region.Bytes()[8:]}))
	rig.Is(t, region.Close(), darter.ErrInUse)
	borrower.Return(false)
	rig.Is(t, <-sent, darter.ErrDeclined)
	rig.Check(t, region.Close())
}

func TestPlacedMemoryIsNotTouchedAfterTheNodeHasClosed(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		region, err := b.node.Alloc(large)
		rig.Check(t, err)
		sent := sending(t, a, make([]bool, large))
		var got []bool
		rig.Is(t, object.Recv(rig.Context(t), b.Peer, tag, &got, object.Options{Place: func(object.Member) ([]byte, error) {
			return region.Bytes(), b.node.Close()
		}}), darter.ErrClosed)
		rig.Is(t, <-sent, darter.ErrDisconnected)
	})
}

func TestASenderNeedNotWaitForTheReceiversProgram(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		ctx, cancel := context.WithCancel(rig.Context(t))
		value := make([]byte, large)
		sent := aside(func() error { return object.Send(ctx, a.Peer, tag, &value) })
		var got []byte
		rig.Is(t, object.Recv(rig.Context(t), b.Peer, tag, &got, object.Options{Place: func(object.Member) ([]byte, error) {
			cancel()
			rig.Is(t, <-sent, context.Canceled)
			return nil, nil
		}}), darter.ErrWithdrawn)
		survives(t, a, b, newModel(2, large))
	})
}

// Its sender is told of success, so it mustn't be dropped.
func TestALongHeadIsTakenThoughTheContextHasEnded(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		sent, claim := sending(t, a, make([]struct{ Small []byte }, 200_000)), b.claim(t)
		ctx, cancel := context.WithCancel(rig.Context(t))
		cancel()
		var got []struct{ Small []byte }
		if rig.Check(t, object.Take(ctx, claim, &got, defaults), <-sent); len(got) != 200_000 {
			t.Errorf("got %d elements", len(got))
		}
	})
}
