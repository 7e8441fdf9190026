package shape

import (
	"errors"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func placing(place func(Member) ([]byte, error)) Options {
	return Options{MaxBytes: roomy.MaxBytes, Place: place}
}

func TestPlace(t *testing.T) {
	type tensor struct{ Data []float32 }
	type cell struct{ Row, Column int }
	type model struct {
		Tensors  map[string]*tensor
		Layers   [][]uint16
		Block    *[Threshold]byte
		Cells    map[cell][]byte
		Hosts    map[netip.Addr][]byte
		Long     map[string][]byte
		Text     string
		Embedded [Threshold]byte
	}
	sent := model{
		Tensors: map[string]*tensor{"w\n": {make([]float32, Threshold)}, "small": {make([]float32, 1)}},
		Layers:  [][]uint16{nil, make([]uint16, Threshold)},
		Block:   (*[Threshold]byte)(large(1)),
		Cells:   map[cell][]byte{{1, 2}: large(2)},
		Hosts:   map[netip.Addr][]byte{netip.IPv6Loopback(): large(3)},
		Long:    map[string][]byte{string(large(4)): large(5)},
		Text:    string(large(6)),
	}
	want := map[string][2]int{
		`.Tensors["w\n"].Data`: {4 * Threshold, 4}, ".Layers[1]": {2 * Threshold, 2}, ".Block": {Threshold, 1},
		".Cells[{1 2}]": {Threshold, 1}, `.Hosts["::1"]`: {Threshold, 1}, ".Long[?]": {Threshold, 1},
	}
	for _, maxParts := range []int{0, 100} {
		p, err := packValue(reflect.ValueOf(&sent), MaxHead, maxParts)
		rig.Check(t, err)
		asked, block := map[string][2]int{}, make([]byte, Threshold)
		got, err := unpack[model](p, placing(func(m Member) ([]byte, error) {
			if asked[m.Path()] = [2]int{m.Size, m.Align}; m.Path() == ".Block" {
				return block, nil
			}
			return nil, nil
		}))
		rig.Check(t, err)
		if !maps.Equal(asked, want) {
			t.Errorf("Place was asked for %v, want %v", asked, want)
		}
		if !reflect.DeepEqual(got, sent) || &got.Block[0] != &block[0] {
			t.Error("the value has changed, or isn't where it was placed")
		}
	}
}

func TestMembersOfAwkwardSizesWasteLittle(t *testing.T) {
	for _, size := range []int{Threshold + 1, 100_000, shareBelow - 1, shareBelow + 1} {
		const total = 16 << 20
		value := slices.Collect(slices.Chunk(rig.Pattern(1, total), size))
		p := pack(t, value)
		if n := allocated(func() { rig.Check(t, rejection[[][]byte](p)) }); n > total*103/100 {
			t.Errorf("%d bytes in members of %d take %d", total, size, n)
		}
		survives(t, value[:5])
	}
}

func TestBadPlaces(t *testing.T) {
	type two struct{ A, B []uint32 }
	p := pack(t, two{make([]uint32, Threshold), make([]uint32, Threshold)})
	try := func(options Options) error {
		_, err := unpack[two](p, options)
		return err
	}
	pool, errFull := allocate(16*Threshold), errors.New("the pool is full")
	fails(t, try(placing(func(Member) ([]byte, error) { return nil, errFull })), errFull, "Place", ".A")
	fails(t, try(placing(func(m Member) ([]byte, error) { return pool[:m.Size-1], nil })), errInvalid, "at .A:", "131071 bytes", "131072")
	fails(t, try(placing(func(Member) ([]byte, error) { return pool, nil })), errInvalid, "at .A:", "524288 bytes")
	fails(t, try(placing(func(Member) ([]byte, error) { return pool[:0], nil })), errInvalid, "0 bytes")
	fails(t, try(placing(func(m Member) ([]byte, error) { return pool[2:][:m.Size], nil })), errInvalid, "multiple of 4")
	fails(t, try(placing(func(m Member) ([]byte, error) {
		b := pool[:m.Size]
		pool = pool[m.Size-m.Align:]
		return b, nil
	})), errInvalid, "at .B:", "overlaps that of .A")

	never := placing(func(Member) ([]byte, error) { panic("Place was called") })
	fails(t, try(Options{MaxBytes: 8 * Threshold, Place: never.Place}), errLimit, "at .B:", "Options.MaxBytes")
	p.head = append(p.head, 0)
	fails(t, try(never), errProtocol)
	if p.reads > 0 {
		t.Error("members were read")
	}
}
