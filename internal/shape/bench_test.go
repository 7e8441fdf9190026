package shape

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

type request struct {
	ID       uint64
	Method   string
	Priority int32
	Urgent   bool
	Shape    []int64
	Scale    float64
}

type record struct {
	Name    string
	Created time.Time
	Labels  map[string]string
	Parts   []request
}

var (
	aRequest = request{1 << 40, "tensors.Get", 3, true, []int64{32, 4096, 4096}, 0.125}
	aRecord  = record{"checkpoint", noon, map[string]string{"run": "a7", "owner": "lab", "stage": "eval"}, several(16, func(int) request { return aRequest })}
)

func TestSmallValuesAllocateOnlyThemselves(t *testing.T) {
	typ, err := Of(reflect.TypeFor[request]())
	rig.Check(t, err)
	p, got := pack(t, aRequest), new(request)
	// The average is rounded down, so a pool that is emptied now and then doesn't show.
	if n := testing.AllocsPerRun(1000, func() {
		m, err := typ.Encode(reflect.ValueOf(&aRequest))
		rig.Check(t, err)
		m.Release()
		rig.Check(t, typ.Decode(t.Context(), p, len(p.head), reflect.ValueOf(got), roomy))
	}); n > 3 {
		t.Errorf("a struct, its string and its slice take %v allocations", n)
	}
}

// BenchmarkRoundTrip encodes and decodes. Gob has one stream, and so sends its types only once.
func BenchmarkRoundTrip(b *testing.B) {
	compare(b, "request", aRequest)
	compare(b, "record", aRecord)
	compare(b, "strings", several(1000, func(i int) string { return fmt.Sprint("name-", i) }))
	compare(b, "floats", several(1000, func(i int) float64 { return 1 / float64(i+1) }))
	compare(b, "tensors", several(64, func(i int) []byte { return rig.Pattern(uint64(i), 1<<20) }))
}

func compare[T any](b *testing.B, name string, value T) {
	b.Run(name+"/shape", func(b *testing.B) {
		b.ReportAllocs()
		p, got, ctx := pack(b, value), new(T), b.Context()
		places := placesFor(p.parts)
		for b.Loop() {
			typ, _ := Of(reflect.TypeFor[T]())
			m, err := typ.Encode(reflect.ValueOf(&value))
			rig.Check(b, err)
			p.head = m.Head(places)
			typ, _ = Of(reflect.TypeFor[T]())
			rig.Check(b, typ.Decode(ctx, p, len(p.head), reflect.ValueOf(got), roomy))
			m.Release()
		}
	})
	b.Run(name+"/gob", func(b *testing.B) {
		b.ReportAllocs()
		var stream bytes.Buffer
		encoder, decoder, got := gob.NewEncoder(&stream), gob.NewDecoder(&stream), new(T)
		for b.Loop() {
			*got = *new(T)
			rig.Check(b, encoder.Encode(&value))
			rig.Check(b, decoder.Decode(got))
		}
	})
}
