package layout_test

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/pattern"
)

func FuzzParse(f *testing.F) {
	for seed := range uint64(40) {
		l, _ := randomLayout(rand.New(rand.NewPCG(seed, 0)), int(seed)*6, false)
		f.Add(l.AppendBinary(nil))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		l, err := layout.Parse(b)
		if err != nil {
			return
		}
		checkUntrusted(t, l)
		again, err := layout.Parse(l.AppendBinary(nil))
		if err != nil || again.Size() != l.Size() || again.Extent() != l.Extent() || len(l.String()) > 500 {
			t.Fatalf("(%v) came back as (%v): %v", l, again, err)
		}
		if l.Size() <= 2000 && l.Extent() <= 1<<12 {
			if offsets, _ := walk(l); repeats(offsets) && l.CheckSink(l.Extent()) == nil {
				t.Fatalf("%v passes as a sink", l)
			}
		}
	})
}

func TestParseAllocatesInProportion(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	touching := make([]int, 50_000) // a byte each in the form, and Parse has to sort them
	for i := 1; i < len(touching); i++ {
		touching[i] = max(touching[i-1]+r.IntN(40)-15, 0)
	}
	for name, b := range map[string][]byte{
		"a claim of a million entries": {1, 1, 0, 8, 0, 0, 0, 16, 0, 0, 0},
		"entangled loops":              compile(entangled(300)).AppendBinary(nil),
		"a dense list":                 compile(pattern.Indexed{Block: 1, Indexes: touching}).AppendBinary(nil),
		"a list of runs":               compile(ragged(50_000)).AppendBinary(nil),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = layout.Parse(b)
		runtime.ReadMemStats(&after)
		if used := int(after.TotalAlloc - before.TotalAlloc); used > 32*len(b)+16<<10 {
			t.Errorf("%s: %d bytes took %d", name, len(b), used)
		}
	}
}
