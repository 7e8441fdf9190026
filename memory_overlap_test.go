package darter_test

import (
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestAccessesKeepTheirOrderAcrossKeys(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) { checkAccessOrder(t, a, b, allocated, 2) })
}

func TestAllocationThatCannotCloseKeepsItsGrants(t *testing.T) {
	a, b := pair(t, darter.Options{})
	outer := b.newRegion(t, 8192, true)
	key := grantPart(t, outer, 0, 8, darter.Write).Key()
	_, err := b.node.Register(outer.Bytes()[100:200])
	rig.Check(t, err)
	rig.Is(t, outer.Close(), darter.ErrInUse)
	rig.Check(t, a.Put(rig.Context(t), key.At(0), []byte{1}))
	grantPart(t, outer, 8, 8, darter.Read)
}
