package shape

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
)

// cheaply checks that a forged T fails, and allocates next to nothing.
func cheaply[T any](t *testing.T, kind error, lent int, value ...[]byte) {
	t.Helper()
	p := forge[T](t, lent, value...)
	var err error
	if n := allocated(func() { err = rejection[T](p) }); n > allowance(32*len(p.head)) || p.reads > 0 {
		t.Errorf("a head of %d bytes for a %v costs %d, and %d reads", len(p.head), reflect.TypeFor[T](), n, p.reads)
	}
	fails(t, err, kind)
}

func TestCountsMustBeBacked(t *testing.T) {
	type skipping struct {
		Big [1000]byte `object:"-"`
	}
	type tree []tree
	for _, n := range []uint64{1 << 20, 1 << 30, math.MaxInt64, math.MaxUint64} {
		cheaply[string](t, errProtocol, 0, count(n))
		cheaply[[]int64](t, errProtocol, 0, count(n))
		cheaply[[]string](t, errProtocol, 0, count(n))
		cheaply[[]skipping](t, errProtocol, 0, count(n))
		cheaply[[][Threshold]byte](t, errProtocol, 0, count(n))
		cheaply[map[int]int](t, errProtocol, 0, count(n))
		cheaply[map[struct{}]struct{}](t, errProtocol, 0, count(n))
		cheaply[time.Time](t, errProtocol, 0, count(n))
	}
	cheaply[*[100000]string](t, errProtocol, 0, count(1))
	cheaply[*[1 << 20]byte](t, errProtocol, 0, count(1), make([]byte, placeSize))
	// Each count would fit what remains, but not together with those around it.
	cheaply[tree](t, errProtocol, 0, bytes.Repeat(count(2000), 1000), make([]byte, 2000))

	cheaply[[]struct{}](t, errLimit, 0, count(1<<30))
	cheaply[[]byte](t, errLimit, 1, count(1<<30))
	cheaply[[]complex128](t, errLimit, 1, count(math.MaxInt/8+2)) // whose size wraps round to 0
	cheaply[string](t, errLimit, 1, count(math.MaxInt))
	cheaply[*[1 << 29]byte](t, errLimit, 1, count(1))
	cheaply[[]skipping](t, errLimit, 0, count(1<<19+1), make([]byte, 1<<19))

	// No member gets memory while the head may yet prove false.
	cheaply[[2][]byte](t, errProtocol, 1, count(100<<20), count(2))
}

func TestMalformedValues(t *testing.T) {
	fails(t, rejection[int8](forge[int8](t, 0, []byte{1, 2})), errProtocol, "goes on")
	fails(t, rejection[int8](forge[int8](t, 1, []byte{1})), errProtocol, "goes on")
	fails(t, rejection[int8](forge[int8](t, loan.MaxParts+1, []byte{1})), errProtocol, "too many")
	fails(t, rejection[*int8](forge[*int8](t, 0, []byte{2, 0})), errProtocol, "pointer")
	fails(t, rejection[struct{ _ int }](forge[struct{ _ int }](t, 0, []byte{1})), errProtocol, "empty struct")

	typ, err := Of(reflect.TypeFor[int]())
	rig.Check(t, err)
	fails(t, typ.Decode(t.Context(), nil, MaxHead+1, reflect.ValueOf(new(int)), Options{MaxBytes: math.MaxInt}), errLimit, "at most")
	fails(t, typ.Decode(t.Context(), nil, 1001, reflect.ValueOf(new(int)), Options{MaxBytes: 1000}), errLimit, "Options.MaxBytes", "1000")
}

func TestDuplicateKeys(t *testing.T) {
	type small = map[int8]int8
	fails(t, rejection[small](forge[small](t, 0, count(3), []byte{1, 2, 1, 3})), errProtocol, "equal keys")

	type big = struct{ M map[string]bool }
	p := pack(t, big{map[string]bool{string(large(1)): true, string(large(2)): true}})
	p.parts[1] = p.parts[0]
	fails(t, rejection[big](p), errProtocol, "at .M:", "equal keys")
}

func TestBoolsAreValidated(t *testing.T) {
	type flagged struct {
		N     uint8
		Flags [2]bool
	}
	type mixed struct {
		S string
		N uint8
		F flagged
	}
	fails(t, rejection[bool](forge[bool](t, 0, []byte{2})), errProtocol, "bool")
	fails(t, rejection[mixed](forge[mixed](t, 0, []byte{0, 9, 9, 0, 2})), errProtocol, "at .F:", "bool")
	fails(t, rejection[[]flagged](forge[[]flagged](t, 0, count(3), []byte{9, 0, 1, 9, 128, 0})), errProtocol, "bool")
	fails(t, rejection[[]bool](forge[[]bool](t, 0, count(Threshold+1), large(1))), errProtocol, "bool")

	for _, at := range []int{0, 7, Threshold + 2} {
		p := pack(t, map[int][]bool{5: make([]bool, Threshold+3)})
		p.parts[0] = slices.Clone(p.parts[0])
		p.parts[0][at] = 0x81
		fails(t, rejection[map[int][]bool](p), errProtocol, "at [5]:", "bool")
	}
}

func TestAFailedReadLeavesTheValue(t *testing.T) {
	type both struct {
		N     int
		Block [Threshold]byte
		Slice []byte
	}
	p := pack(t, both{1, [Threshold]byte(large(1)), large(2)})
	p.parts = p.parts[:1]
	var got both
	rig.Is(t, p.into(reflect.ValueOf(&got), roomy), errNotLent)
	if !reflect.DeepEqual(got, both{}) {
		t.Error("the value has changed")
	}
}

// withinLimit checks that the lowest limit which lets a value through covers what it takes, and
// isn't out of all proportion to that.
func withinLimit[T any](t *testing.T, value T) {
	t.Helper()
	p := pack(t, value)
	var err error
	// The count is the whole process's, so the least of a few is the value's own.
	taken := math.MaxInt
	for range 3 {
		taken = min(taken, allocated(func() { _, err = unpack[T](p, roomy) }))
		rig.Check(t, err)
	}
	_, err = unpack[T](p, Options{MaxBytes: (taken - allowance(0)) * 4 / 5})
	fails(t, err, errLimit, "Options.MaxBytes")
	_, err = unpack[T](p, Options{MaxBytes: 5 * (taken + len(p.head))})
	rig.Check(t, err)
}

func several[T any](n int, element func(int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = element(i)
	}
	return s
}

func mapOf[V any](n int, v V) map[int32]V {
	m := map[int32]V{}
	for i := range n {
		m[int32(i)] = v
	}
	return m
}

func TestMaxBytesCoversWhatIsAllocated(t *testing.T) {
	withinLimit(t, several(20000, func(i int) string { return fmt.Sprintf("%33d", i) }))
	withinLimit(t, several(20000, func(i int) *int64 { return new(int64(i)) }))
	withinLimit(t, several(20000, func(int) []*int { return make([]*int, 3) }))
	withinLimit(t, several(100, func(int) []byte { return make([]byte, Threshold+1) }))
	withinLimit(t, several(100, func(int) map[int32][Threshold]byte { return mapOf(1, [Threshold]byte{}) }))
	for _, n := range []int{0, 1, 8, 9, 113, 896, 897, 7168} {
		withinLimit(t, several(30000/(n+1), func(int) map[int32]int64 { return mapOf(n, int64(0)) }))
		withinLimit(t, several(10000/(n+1)+1, func(int) map[int32][16]string { return mapOf(n, [16]string{}) }))
	}
}

func TestMaxBytesCoversTheStack(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector's frames are larger")
	}
	type table map[bool]table
	type tree []tree
	const levels = 20000
	var m table
	var s tree
	for range levels {
		m, s = table{true: m}, tree{s}
	}
	for _, value := range []any{&m, &s, list(levels / 2)} {
		p, err := packValue(reflect.ValueOf(value), MaxHead, 0)
		rig.Check(t, err)
		var before, after runtime.MemStats
		done := make(chan error)
		go func() {
			defer debug.SetGCPercent(debug.SetGCPercent(-1))
			runtime.ReadMemStats(&before)
			err := p.into(reflect.New(reflect.TypeOf(value).Elem()), roomy)
			runtime.ReadMemStats(&after)
			done <- err
		}()
		rig.Check(t, <-done)
		if grown := int(after.StackInuse - before.StackInuse); grown > levels*levelCost {
			t.Errorf("%d levels of a %T take a stack of %d bytes", levels, value, grown)
		}
	}
}

// everything has each sort of thing that the decoder knows.
type everything struct {
	Flag    bool
	Small   [3]uint16
	Text    string
	Words   []string
	Bytes   []byte
	Bools   []bool
	Nothing []struct{}
	Block   *[Threshold]byte
	Nested  []everything
	Table   map[string]*everything
	Blocks  map[float32]struct{ B [Threshold]byte }
	Skipped []struct{ _ [100]byte }
	When    time.Time
	Number  *big.Int
}

// anything lends whatever is asked for.
type anything struct{ parcel }

func (*anything) Read(_ context.Context, parts []loan.Part) error {
	for _, part := range parts {
		rig.Fill(part.To, byte(part.From.Key))
	}
	return nil
}

func FuzzDecode(f *testing.F) {
	full := everything{
		Flag: true, Text: string(large(1)), Bytes: []byte("bytes"), Bools: make([]bool, Threshold),
		Nothing: make([]struct{}, 3), Block: new([Threshold]byte), Nested: make([]everything, 2),
		Table:  map[string]*everything{"a": {Bytes: large(2)}, "b": nil},
		Blocks: map[float32]struct{ B [Threshold]byte }{1: {}}, Skipped: make([]struct{ _ [100]byte }, 2),
		Words: []string{"a", "", "bc"}, When: noon, Number: big.NewInt(12345),
	}
	typ, err := Of(reflect.TypeFor[everything]())
	rig.Check(f, err)
	for _, value := range []everything{{}, full} {
		head := pack(f, value).head
		f.Add(head, false)
		f.Add(head[len(typ.prefix):], true)
	}
	f.Add(pack(f, list(3)).head, false)

	f.Fuzz(func(t *testing.T, head []byte, prefixed bool) {
		if prefixed {
			head = slices.Concat(typ.prefix, head)
		}
		const limit = 512 << 10
		var got everything
		var err error
		n := allocated(func() {
			err = typ.Decode(t.Context(), &anything{parcel{head: head}}, len(head), reflect.ValueOf(&got), Options{MaxBytes: limit})
		})
		if n > allowance(limit) {
			t.Fatalf("%d bytes were allocated under a limit of %d", n, limit)
		}
		if err != nil {
			if !reflect.ValueOf(got).IsZero() || slices.ContainsFunc([]byte(err.Error()), func(c byte) bool { return c < ' ' }) {
				t.Fatalf("the value has changed, or the error isn't clean: %q", err)
			}
			return
		}
		// What time.Time accepts, it may refuse to marshal.
		if p, err := packValue(reflect.ValueOf(&got), MaxHead, loan.MaxParts); err == nil {
			rig.Check(t, rejection[everything](p))
		}
	})
}
