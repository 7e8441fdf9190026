package darter_test

import (
	"runtime"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/pattern"
)

// Whether this pattern overlaps itself takes a million entries to find out.
func TestAPeersPatternCostsNoMoreThanTheData(t *testing.T) {
	form, err := pattern.MustCompile(pattern.Nested{
		Count: 1 << 20, Stride: 1<<21 + 1, Of: pattern.Strided{Count: 1 << 20, Block: 1, Stride: 1 << 21},
	}).MarshalBinary()
	entangled := new(pattern.Pattern)
	rig.Check(t, err, entangled.UnmarshalBinary(form))
	a, _ := pair(t, darter.Options{})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rig.Is(t, a.PutPattern(rig.Context(t), darter.Location{}, entangled, make([]byte, 8), nil), pattern.ErrSize)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("it took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}
