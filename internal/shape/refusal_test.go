package shape

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/darter-rdma/darter/internal/rig"
)

// descriptionAt is the offset of the description in a head.
const descriptionAt = len(magic) + 4

func TestUnsendableTypes(t *testing.T) {
	type hidden struct {
		A int
		b int
	}
	const cure = "`object:\"-\"`"
	fails(t, refusal(new(struct{ A []struct{ C chan int } })), ErrUnsendable, "at .A[].C: chan int", cure)
	fails(t, refusal(new(struct{ F *func() })), ErrUnsendable, "at .F: func()", cure)
	fails(t, refusal(new(map[string]any)), ErrUnsendable, "at []: interface {}", "concrete type")
	fails(t, refusal(new(map[error]int)), ErrUnsendable, "at {key}: error")
	fails(t, refusal(new([0]uintptr)), ErrUnsendable, "uintptr", "uint64")
	fails(t, refusal(new(unsafe.Pointer)), ErrUnsendable, "unsafe.Pointer")
	fails(t, refusal(&struct{ H hidden }{hidden{1, 2}}), ErrUnsendable, "at .H.b:", "unexported", "shape.hidden", cure)
	fails(t, refusal(new(struct {
		A int `object:"a"`
	})), ErrUnsendable, "at .A:", `object:"a"`, cure)
}

func TestDescriptionIsBounded(t *testing.T) {
	fields := make([]reflect.StructField, 100)
	for i := range fields {
		fields[i] = reflect.StructField{Name: fmt.Sprint(strings.Repeat("F", 700), i), Type: reflect.TypeFor[int]()}
	}
	_, err := Of(reflect.StructOf(fields))
	fails(t, err, errLimit, "description", "65535")
}

func TestCycles(t *testing.T) {
	ring := func(before, length int) *link {
		links := make([]link, before+length)
		for i := range links[1:] {
			links[i].Next = &links[i+1]
		}
		links[len(links)-1].Next = &links[before]
		return &links[0]
	}
	fails(t, refusal(ring(0, 1)), ErrUnsendable, "cyclic: .Next leads back to the value;")
	fails(t, refusal(ring(2, 3)), ErrUnsendable, "cyclic: .Next.Next.Next.Next.Next leads back to .Next.Next;")
	fails(t, refusal(ring(0, MaxDepth*2/5)), ErrUnsendable, "cyclic") // which meets the limit of depth first

	type table map[string]table
	m := table{}
	m["a"] = table{"b": m}
	fails(t, refusal(&struct{ M table }{m}), ErrUnsendable, `cyclic: .M["a"]["b"] leads back to .M;`)

	type tree []tree
	s := make(tree, 2)
	s[1] = s
	fails(t, refusal(&s), ErrUnsendable, "cyclic: [1] leads back to the value;")

	type pointer *pointer
	var p pointer
	p = &p
	fails(t, refusal(&p), ErrUnsendable, "cyclic")

	type keyed struct{ Set map[*keyed]bool }
	k := &keyed{}
	k.Set = map[*keyed]bool{k: true}
	fails(t, refusal(k), ErrUnsendable, "cyclic: .Set{key} leads back to the value;")

	if n := allocated(func() { _ = refusal(ring(3, 5)) }); n > 32<<10 {
		t.Errorf("finding a short cycle takes %d bytes", n)
	}
}

func TestSharingThatExplodesIsRefusedEarly(t *testing.T) {
	type pair struct {
		Left  *pair
		Right []map[bool]*pair
		Data  []byte
	}
	doubling := func(levels int) *pair {
		top := &pair{Data: make([]byte, 500)}
		for i := range levels {
			if top = (&pair{Left: top, Right: []map[bool]*pair{{true: top}}}); i == 8 {
				top.Data = large(1)
			}
		}
		return top
	}
	var err error
	if n := allocated(func() { err = refusal(doubling(60)) }); n > 1<<20 {
		t.Errorf("finding out takes %d bytes", n)
	}
	fails(t, err, errLimit, "268435456 bytes", "shares")
	survives(t, doubling(11))
}

func TestHeadsAreBounded(t *testing.T) {
	const limit = 2 * maxPooled
	for _, value := range []any{new(make([]string, limit)), new(make([]byte, limit)), new(make([]*int, limit))} {
		_, err := packValue(reflect.ValueOf(value), limit, 0)
		fails(t, err, errLimit, "2097152 bytes")
	}
}

func TestMismatchesNameTheField(t *testing.T) {
	type sent struct {
		ID    int32
		Items []struct{ W map[string][]float32 }
	}
	p := pack(t, sent{})
	fails(t, rejection[struct {
		ID    int32
		Items []struct{ W map[string][]float64 }
	}](p), ErrType, "at .Items[].W[][]: the sender has float32, and the receiver float64")
	fails(t, rejection[struct {
		ID    int32
		Items []struct{ W []float32 }
	}](p), ErrType, "at .Items[].W: the sender has map[string][]float32, and the receiver []float32")
	fails(t, rejection[struct{ Key int32 }](p), ErrType, "at .Key:", `"ID" int32`, "Key int32")
	fails(t, rejection[struct{ ID int32 }](p), ErrType, `"Items" []struct{...}`)
	fails(t, rejection[sent](pack(t, struct{ ID int32 }{})), ErrType, "at .Items: the sender has no such field")
	fails(t, rejection[*sent](p), ErrType, "struct{...}", "*shape.sent")
	fails(t, rejection[[3]int](pack(t, [2]int{})), ErrType, "[2]int", "[3]int")
	fails(t, rejection[int64](pack(t, 0)), ErrType, "has int, and the receiver int64")
	fails(t, rejection[map[int]int](pack(t, map[string]int{})), ErrType, "at {key}:")
	fails(t, rejection[prose](pack(t, noon)), ErrType, "marshals itself to bytes", "shape.prose")
	fails(t, rejection[struct {
		A int
		B int `object:"-"`
	}](pack(t, struct{ A int }{})), ErrType, "skipped fields at one end")
}

func TestOnlyStructureMatters(t *testing.T) {
	type (
		number int8
		odd    struct {
			N    number
			Next *struct {
				N    int8
				Next *odd
			}
			Cache []int `object:"-"`
		}
	)
	got, err := unpack[*odd](pack(t, list(3)), roomy)
	rig.Check(t, err)
	if got.N != 2 || got.Next.N != 1 || got.Next.Next.Next != nil {
		t.Errorf("got %+v", got)
	}
	rig.Check(t, rejection[*link](pack(t, got)))

	fails(t, rejection[*link](pack(t, new(struct {
		N    int8
		Next *struct {
			N    uint8
			Next *link
		}
	}))), ErrType, "at .Next.N: the sender has uint8")
}

func TestForeignHeads(t *testing.T) {
	altered := func(p *parcel, at int, to byte) *parcel {
		p.head[at] = to
		return p
	}
	fails(t, rejection[int](&parcel{}), ErrType, "isn't an object")
	fails(t, rejection[int](&parcel{head: []byte("hello, world")}), ErrType, "isn't an object")
	fails(t, rejection[int](altered(pack(t, 0), len(magic), 9)), errVersion, "version 9")
	fails(t, rejection[int](altered(pack(t, 0), len(magic)+1, 'l'+'b'-byteOrder)), ErrType, "byte order")
	fails(t, rejection[int](altered(pack(t, 0), descriptionAt, 99)), errProtocol, "description")
	fails(t, rejection[int](altered(pack(t, 0), descriptionAt+1, 2)), ErrType, "int has 2 bytes", "fixed size")
	fails(t, rejection[[]int](altered(pack(t, []int{}), descriptionAt+2, 0xff)), errProtocol, "description")
	fails(t, rejection[struct{ A int16 }](altered(pack(t, struct{ A int16 }{}), descriptionAt+1, 5)), ErrType, "4 bytes at the sender and 2")
}
