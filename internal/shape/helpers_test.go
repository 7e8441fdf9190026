package shape

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

var roomy = Options{MaxBytes: 256 << 20}

// A parcel is a Source in memory. A place's key is the index of its part.
type parcel struct {
	head  []byte
	parts [][]byte
	reads int
}

var errNotLent = errors.New("not lent")

func (p *parcel) Head(_ context.Context, buf []byte) error {
	copy(buf, p.head)
	return nil
}

func (p *parcel) Read(_ context.Context, parts []loan.Part) error {
	p.reads++
	for _, part := range parts {
		if part.From.Key >= uint32(len(p.parts)) || len(p.parts[part.From.Key]) != len(part.To) {
			return errNotLent
		}
		copy(part.To, p.parts[part.From.Key])
	}
	return nil
}

func packValue(value reflect.Value, maxHead, maxParts int) (*parcel, error) {
	typ, err := Of(value.Type().Elem())
	if err != nil {
		return nil, err
	}
	m, err := typ.encode(value, maxHead, maxParts)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	return &parcel{head: bytes.Clone(m.Head(placesFor(m.Parts()))), parts: slices.Clone(m.Parts())}, nil
}

func placesFor(parts [][]byte) []verbs.Remote {
	places := make([]verbs.Remote, len(parts))
	for i := range places {
		places[i] = verbs.Remote{Addr: 0x1122334455667788, Key: uint32(i)}
	}
	return places
}

func pack[T any](t testing.TB, value T) *parcel {
	t.Helper()
	p, err := packValue(reflect.ValueOf(&value), MaxHead, loan.MaxParts)
	rig.Check(t, err)
	return p
}

// refusal returns the error of sending a value.
func refusal[T any](value *T) error {
	_, err := packValue(reflect.ValueOf(value), MaxHead, loan.MaxParts)
	return err
}

func (p *parcel) into(value reflect.Value, options Options) error {
	typ, err := Of(value.Type().Elem())
	if err != nil {
		return err
	}
	return typ.Decode(context.Background(), p, len(p.head), value, options)
}

func unpack[T any](p *parcel, options Options) (value T, err error) {
	err = p.into(reflect.ValueOf(&value), options)
	return value, err
}

// rejection returns the error of receiving a parcel as a T.
func rejection[T any](p *parcel) error {
	_, err := unpack[T](p, roomy)
	return err
}

func roundTrip[T any](t testing.TB, value T) T {
	t.Helper()
	got, err := unpack[T](pack(t, value), roomy)
	rig.Check(t, err)
	return got
}

func survives[T any](t testing.TB, value T) {
	t.Helper()
	if got := roundTrip(t, value); !reflect.DeepEqual(got, value) {
		t.Errorf("a %T changed on the way", value)
	}
}

// forge returns a parcel for a T with any bytes as its value, and places of part 0.
func forge[T any](t testing.TB, lent int, value ...[]byte) *parcel {
	t.Helper()
	typ, err := Of(reflect.TypeFor[T]())
	rig.Check(t, err)
	head := binary.LittleEndian.AppendUint32(bytes.Clone(typ.prefix), uint32(lent))
	head = append(head, bytes.Join(value, nil)...)
	return &parcel{head: append(head, make([]byte, lent*placeSize)...)}
}

func count(n uint64) []byte { return binary.AppendUvarint(nil, n) }

// fails checks an error's kind and words.
func fails(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	rig.Is(t, err, kind, words...)
	if len(err.Error()) > 4096 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

// allocated returns how many bytes work takes from the heap.
func allocated(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// allowance is what a limit comes to with the allocator's rounding, and the decoder's fixed costs.
func allowance(limit int) int { return limit + limit/4 + 32<<10 }

func large(seed uint64) []byte { return rig.Pattern(seed, Threshold) }

type link struct {
	N    int8
	Next *link
}

func list(n int) (first *link) {
	for i := range n {
		first = &link{int8(i), first}
	}
	return first
}
