package shape

import (
	"bytes"
	"encoding/hex"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"structs"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
)

// A change here needs a new Version.
func TestGoldenHead(t *testing.T) {
	if byteOrder != 'l' {
		t.Skip("the numbers below are little-endian")
	}
	type point struct{ X, Y uint16 }
	type golden struct {
		P point
		S string
		M map[string][]byte
		A netip.Addr
		N *golden
	}
	p := pack(t, golden{point{1, 2}, "hi", map[string][]byte{"k": large(0)}, netip.MustParseAddr("1.2.3.4"), nil})
	want, err := hex.DecodeString(strings.Join(strings.Fields(`
		444f424a 01 6c 3a00
		15 00 05  0150 00 1c00  0153 00 2b00  014d 00 2c00  0141 00 3600  014e 00 3700
		15 05 02  0158 00 2900  0159 02 2900
		09 02
		10
		14 2b00 3100
		12 3400
		08 01
		16
		11 0000
		01000000
		0100 0200  02 6869  02 01 6b 818002  04 01020304  00
		8877665544332211 00000000`), ""))
	rig.Check(t, err)
	if !bytes.Equal(p.head, want) {
		t.Errorf("the head is\n%x, want\n%x", p.head, want)
	}
}

// So does a change here.
func TestNumbersOfTheFormat(t *testing.T) {
	for i, k := range []kind{
		kindBool, kindInt, kindInt8, kindInt16, kindInt32, kindInt64, kindUint, kindUint8, kindUint16, kindUint32, kindUint64,
		kindFloat32, kindFloat64, kindComplex64, kindComplex128, kindString, kindPointer, kindSlice, kindArray, kindMap, kindStruct,
		kindBinary, kindText,
	} {
		if int(k) != 1+i {
			t.Errorf("kind %d is %d", 1+i, k)
		}
	}
	if Threshold != 32768 {
		t.Errorf("members are large from %d bytes", Threshold)
	}
}

func TestNilAndEmptyStayDistinct(t *testing.T) {
	type all struct {
		Raw     []int
		Strings []string
		Map     map[int]int
		Pointer *struct{}
		Nothing []struct{}
	}
	survives(t, all{})
	survives(t, all{[]int{}, []string{}, map[int]int{}, &struct{}{}, make([]struct{}, 1000)})
}

func TestStringsOfEveryLength(t *testing.T) {
	survives(t, several(3000, func(i int) string { return string(rig.Pattern(uint64(i), i%131)) }))
}

func TestShortSlicesAreAlignedAndApart(t *testing.T) {
	type short struct {
		Bytes  []byte
		String string
		Words  []uint64
	}
	got := roundTrip(t, short{[]byte{1}, "ab", []uint64{2}})
	_ = append(got.Bytes, 'x')
	if got.String != "ab" || target(reflect.ValueOf(got.Words)).number()%uint64(reflect.TypeFor[uint64]().Align()) != 0 {
		t.Errorf("got %+v, with words at %p", got, got.Words)
	}
}

func TestLargeMembersAreLentInPlace(t *testing.T) {
	type block = [Threshold]byte
	type mixed struct {
		Name  string
		Block block
	}
	value := struct {
		Slice   []byte
		String  string
		Pointer *block
		Mixed   []mixed
		Short   []byte
	}{large(1), string(large(2)), new(block), make([]mixed, 1), large(3)[1:]}
	want := [][]byte{value.Slice, bytesOf(value.String), value.Pointer[:], value.Mixed[0].Block[:]}
	p := pack(t, value)
	if len(p.parts) != len(want) {
		t.Fatalf("%d members are lent, want %d", len(p.parts), len(want))
	}
	for i, part := range p.parts {
		if &part[0] != &want[i][0] || len(part) != Threshold || cap(part) != Threshold {
			t.Errorf("part %d isn't just the member", i)
		}
	}
	survives(t, value)
	survives(t, block(large(4)))
}

func TestArraysInMapsAreNotCopied(t *testing.T) {
	type block = [1 << 20]byte
	value := map[block]struct {
		Name  string
		Block block
	}{{1}: {"a", block{2}}, {3}: {"b", block{4}}}
	if n := allocated(func() { pack(t, value) }); n > 1<<19 {
		t.Errorf("encoding allocates %d bytes; has reflect.MapIter changed?", n)
	}
	survives(t, value)

	defer func(was func() bool) { entriesShow = was }(entriesShow)
	entriesShow = func() bool { return false }
	survives(t, value)
}

func TestMembersPastTheMostPartsTravelInTheHead(t *testing.T) {
	value, shared := make([][]byte, loan.MaxParts+2), large(1)
	for i := range value {
		value[i] = shared
	}
	if p := pack(t, value); len(p.parts) != loan.MaxParts || bytes.Count(p.head, shared) != 2 {
		t.Errorf("%d members are lent, and %d are in the head", len(p.parts), bytes.Count(p.head, shared))
	}
}

func TestMapKeys(t *testing.T) {
	survives(t, map[string]map[string][]byte{string(large(1)): {string(large(2)): large(3), "": nil}, string(large(4)): nil})
	survives(t, map[struct{}]struct{}{{}: {}})

	got := roundTrip(t, map[float64]int{math.NaN(): 1, math.NaN(): 2, 0: 4})
	sum := 0
	for _, n := range got {
		sum += n
	}
	if len(got) != 3 || sum != 7 {
		t.Errorf("keys that aren't numbers arrive as %v", got)
	}
}

func TestSharedPointersArriveAsCopies(t *testing.T) {
	shared := list(3)
	got := roundTrip(t, [2]*link{shared, shared})
	if got[0] == got[1] || !reflect.DeepEqual(got, [2]*link{shared, shared}) {
		t.Errorf("got %v", got)
	}
	// Neither the address of a first field nor a shorter slice of the same array makes a cycle.
	type outer struct {
		First link
		Again *link
	}
	value := &outer{}
	value.Again = &value.First
	survives(t, value)
	type tree []tree
	branches := make(tree, 2)
	branches[1] = branches[:1]
	survives(t, branches)
}

func TestSkippedFieldsStayHere(t *testing.T) {
	type record struct {
		A      uint64
		Secret [8]byte `object:"-"`
		_      uint64
		mutex  sync.Mutex `object:"-"`
		Done   chan int   `object:"-"`
	}
	value := make([]record, Threshold)
	value[1].A, value[1].Secret = 7, [8]byte([]byte("password"))
	value[1].mutex.Lock()
	if p := pack(t, value); len(p.parts) > 0 || bytes.Contains(p.head, []byte("password")) {
		t.Error("a skipped field is sent")
	}
	if got := roundTrip(t, value); !reflect.DeepEqual(&got[1], &record{A: 7}) {
		t.Error("more or less than A arrives")
	}

	// A marker has no memory that could be sent by mistake.
	type marked struct {
		_ structs.HostLayout
		A uint64
	}
	if p := pack(t, make([]marked, Threshold)); len(p.parts) != 1 {
		t.Error("a field of no size keeps a slice from being lent")
	}
}

func TestEmbeddedStructsNeedNoExportedName(t *testing.T) {
	type inner struct{ S string }
	survives(t, struct {
		inner
		*link
	}{inner{"s"}, list(2)})
}

func TestDepthLimitIsTheSameAtBothEnds(t *testing.T) {
	const longest = (MaxDepth - 1) / 2
	p := pack(t, list(longest))
	got, err := unpack[*link](p, roomy)
	rig.Check(t, err)
	n := 0
	for ; got != nil; got = got.Next {
		n++
	}
	if n != longest {
		t.Errorf("%d of %d links arrive", n, longest)
	}

	fails(t, refusal(new(list(longest+1))), errLimit, "100000 levels", ".Next.Next(", "use a slice")
	p.head = append(p.head[:len(p.head)-1], 1, 0, 0)
	fails(t, rejection[*link](p), errLimit, "100000 levels")
}
