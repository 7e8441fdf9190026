package shape

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/msg/loan"
	"github.com/darter-rdma/darter/internal/rig"
)

var leaves = []reflect.Type{
	reflect.TypeFor[bool](), reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[int16](),
	reflect.TypeFor[int32](), reflect.TypeFor[int64](), reflect.TypeFor[uint](), reflect.TypeFor[uint8](),
	reflect.TypeFor[uint16](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64](), reflect.TypeFor[float32](),
	reflect.TypeFor[float64](), reflect.TypeFor[complex64](), reflect.TypeFor[complex128](),
	reflect.TypeFor[string](), reflect.TypeFor[string](), reflect.TypeFor[netip.Addr](), reflect.TypeFor[struct{}](),
}

// randomType returns a type. One for a key has no pointers, which DeepEqual would compare as such.
func randomType(r *rand.Rand, levels int, key bool) reflect.Type {
	choice := r.IntN(10)
	switch {
	case levels == 0 || choice == 0 || key && choice > 4:
		return leaves[r.IntN(len(leaves))]
	case choice == 1:
		elem := randomType(r, levels-1, key)
		if size := int(elem.Size()); size > 0 && r.IntN(3) == 0 && isRaw(elem) {
			return reflect.ArrayOf(Threshold/size+r.IntN(2), elem)
		}
		return reflect.ArrayOf(r.IntN(4), elem)
	case choice <= 4:
		fields := make([]reflect.StructField, r.IntN(5))
		for i := range fields {
			fields[i] = reflect.StructField{Name: fmt.Sprint("F", i), Type: randomType(r, levels-1, key)}
			if !key && r.IntN(10) == 0 {
				fields[i].Tag = `object:"-"`
			}
		}
		return reflect.StructOf(fields)
	case choice <= 6:
		return reflect.SliceOf(randomType(r, levels-1, false))
	case choice == 7:
		return reflect.MapOf(randomType(r, levels-1, true), randomType(r, levels-1, false))
	case choice == 8:
		return reflect.PointerTo(randomType(r, levels-1, false))
	}
	return []reflect.Type{reflect.TypeFor[time.Time](), reflect.TypeFor[link]()}[r.IntN(2)]
}

func isRaw(t reflect.Type) bool {
	typ, err := Of(t)
	return err == nil && typ.root.raw
}

// A filler makes values. Two with the same seed make the same, but for the skipped fields.
type filler struct {
	*rand.Rand
	skipped *filler // fills those, if set
	larges  int     // how many more large slices and strings it may make
}

func (f *filler) length(size int) int {
	if size > 0 && f.larges > 0 && f.IntN(3) == 0 {
		f.larges--
		return max(Threshold/size-1+f.IntN(3), 0)
	}
	return f.IntN(4)
}

func (f *filler) fill(v reflect.Value) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(f.Int64N(1<<33), f.Int64N(1e9)).UTC()))
	case t == reflect.TypeFor[netip.Addr]():
		v.Set(reflect.ValueOf(netip.AddrFrom4([4]byte(rig.Pattern(f.Uint64(), 4)))))
	case v.Kind() == reflect.Bool:
		v.SetBool(f.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(f.Uint64()))
	case v.CanUint():
		v.SetUint(f.Uint64())
	case v.CanFloat():
		v.SetFloat(f.NormFloat64())
	case v.CanComplex():
		v.SetComplex(complex(f.NormFloat64(), f.NormFloat64()))
	case v.Kind() == reflect.String:
		v.SetString(string(rig.Pattern(f.Uint64(), f.length(1))))
	case v.Kind() == reflect.Array:
		f.fillElements(v)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag == "" {
				f.fill(value)
			} else if f.skipped != nil {
				f.skipped.fill(value)
			}
		}
	case f.IntN(6) > 0:
		f.fillReference(v)
	}
}

func (f *filler) fillElements(v reflect.Value) {
	for i := range v.Len() {
		f.fill(v.Index(i))
	}
}

func (f *filler) fillReference(v reflect.Value) {
	switch t := v.Type(); t.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		f.fill(v.Elem())
	case reflect.Slice:
		n := f.IntN(4)
		if isRaw(t.Elem()) {
			n = f.length(int(t.Elem().Size()))
		}
		v.Set(reflect.MakeSlice(t, n, n+f.IntN(2)))
		f.fillElements(v)
	default:
		v.Set(reflect.MakeMap(t))
		for range f.IntN(4) {
			key, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			f.fill(key)
			f.fill(elem)
			v.SetMapIndex(key, elem)
		}
	}
}

func randomValue(t reflect.Type, seed uint64, withSkipped bool) reflect.Value {
	f := &filler{Rand: rand.New(rand.NewPCG(seed, 1)), larges: 4}
	if withSkipped {
		f.skipped = &filler{Rand: rand.New(rand.NewPCG(seed, 2))}
	}
	value := reflect.New(t)
	f.fill(value.Elem())
	return value
}

func TestRandomValuesSurvive(t *testing.T) {
	const rounds = 1000
	var lent, placed int
	for seed := range uint64(rounds) {
		r := rand.New(rand.NewPCG(seed, 0))
		typ := randomType(r, 4, false)
		p, err := packValue(randomValue(typ, seed, true), MaxHead, []int{0, 1, loan.MaxParts, loan.MaxParts}[r.IntN(4)])
		rig.Check(t, err)
		lent += len(p.parts)

		options := roomy
		if r.IntN(2) == 0 {
			options.Place = func(m Member) ([]byte, error) {
				placed++
				_ = m.Path()
				return allocate(m.Size + m.Align)[m.Align:], nil
			}
		}
		got := randomValue(typ, seed+1, true) // nothing of which may remain
		if err := p.into(got, options); err != nil {
			t.Fatalf("seed %d, %v: %v", seed, typ, err)
		}
		if !reflect.DeepEqual(got.Interface(), randomValue(typ, seed, false).Interface()) {
			t.Fatalf("seed %d: a %v changed on the way", seed, typ)
		}
	}
	if lent < rounds/10 || placed < rounds/40 {
		t.Errorf("only %d members were lent, and %d placed", lent, placed)
	}
}

// Two random types may still have one description, by skipped fields or by marshaling themselves.
func TestRandomTypesDiffer(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 2000 {
		sent, wanted := randomType(r, 2, false), randomType(r, 2, false)
		p, err := packValue(reflect.New(sent), MaxHead, loan.MaxParts)
		rig.Check(t, err)
		ours, err := Of(wanted)
		rig.Check(t, err)
		if err := p.into(reflect.New(wanted), roomy); sent == wanted {
			rig.Check(t, err)
		} else if !bytes.HasPrefix(p.head, ours.prefix) {
			fails(t, err, ErrType)
		}
	}
}

func TestEveryTruncationFails(t *testing.T) {
	for seed := range uint64(100) {
		typ := randomType(rand.New(rand.NewPCG(seed, 0)), 3, false)
		p, err := packValue(randomValue(typ, seed, false), MaxHead, loan.MaxParts)
		rig.Check(t, err)
		got := reflect.New(typ)
		for whole, n := p.head, 0; n < min(len(whole), 300); n++ {
			if p.head = whole[:n]; p.into(got, roomy) == nil || p.reads > 0 {
				t.Fatalf("seed %d: %d of the %d bytes of a %v pass for all", seed, n, len(whole), typ)
			}
		}
		if !got.Elem().IsZero() {
			t.Fatalf("seed %d: a failure changed the %v", seed, typ)
		}
	}
}
