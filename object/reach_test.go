package object_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
	"github.com/darter-rdma/darter/verbs"
)

// borrow takes a value with one large member by hand, and returns its head and that member's place.
func borrow(t *testing.T, e end) (b loan.Borrower, head []byte, place verbs.Remote) {
	t.Helper()
	claim := e.claim(t)
	b, head = loan.OfClaim.(func(*darter.Claim) loan.Borrower)(claim), make([]byte, claim.Len)
	rig.Check(t, b.Head(rig.Context(t), head))
	last := head[len(head)-12:]
	return b, head, verbs.Remote{Addr: binary.LittleEndian.Uint64(last), Key: binary.LittleEndian.Uint32(last[8:])}
}

func read(t *testing.T, b loan.Borrower, from verbs.Remote, n int) ([]byte, error) {
	to := make([]byte, n)
	return to, b.Read(rig.Context(t), []loan.Part{{From: from, To: to}})
}

func TestAReceiverReachesOnlyTheMember(t *testing.T) {
	withEveryOptions(t, func(t *testing.T, options darter.Options) {
		for name, offset := range map[string]int{"before": -1, "after": 1} {
			t.Run(name, func(t *testing.T) {
				a, b := pair(t, options)
				memory := bytes.Repeat([]byte{1}, 3*large)
				sent := sending(t, a, memory[large:2*large])
				borrower, _, place := borrow(t, b)
				got, err := read(t, borrower, place, large)
				if rig.Check(t, err); !rig.HoldsOnly(got, 1) {
					t.Fatal("the member isn't at its place")
				}
				got, err = read(t, borrower, place.At(offset), large)
				if rig.Is(t, err, darter.ErrDisconnected); got[max(offset, 0)*(large-1)] != 0 {
					t.Error("the member's neighbour has arrived")
				}
				borrower.Return(true)
				rig.Is(t, <-sent, darter.ErrDisconnected)
			})
		}
	})
}

func TestAccessEndsWithTheTransfer(t *testing.T) {
	withEveryOptions(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		sent := sending(t, a, bytes.Repeat([]byte{1}, large))
		first, _, place := borrow(t, b)
		_, err := read(t, first, place, large)
		first.Return(true)
		rig.Check(t, err, <-sent)

		sent = sending(t, a, make([]byte, large))
		second, _, _ := borrow(t, b)
		got, err := read(t, second, place, large)
		if rig.Is(t, err, darter.ErrDisconnected); !rig.HoldsOnly(got, 0) {
			t.Error("bytes have arrived")
		}
		second.Return(true)
		rig.Is(t, <-sent, darter.ErrDisconnected)
	})
}

// A program may forward a message without knowing that it is an object's head.
func TestAHeadAloneIsRefused(t *testing.T) {
	onEveryPath(t, func(t *testing.T, a, b end) {
		sent := sending(t, a, make([]byte, large))
		borrower, head, _ := borrow(t, b)
		borrower.Return(true)
		rig.Check(t, <-sent, a.Send(rig.Context(t), tag, head))
		fails(t, object.Recv(rig.Context(t), b.Peer, tag, new([]byte), defaults), darter.ErrProtocol, "peer "+b.String())
		survives(t, a, b, make([]byte, large))
	})
}
