package layout_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/pattern"
)

func TestPartsReassembleTheStream(t *testing.T) {
	var decoder layout.Decoder
	forSeeds(t, 2000, func(r *rand.Rand) {
		l, want := randomLayout(r, randomSize(r), false)
		checkParts(t, r, &decoder, l, want)
	})
}

func checkParts(t *testing.T, r *rand.Rand, decoder *layout.Decoder, l *layout.Layout, want []int) {
	t.Helper()
	for done := 0; done < len(want); {
		limit, room := 1+r.IntN(len(want)-done), layout.MinPart+r.IntN(2<<r.IntN(13))
		memory := make([]byte, 3+room)
		b, n := l.AppendPart(memory[:3], done, limit, room)
		if n < 1 || n > limit || len(b)-3 > min(room, layout.MaxPart) || &b[0] != &memory[0] {
			t.Fatalf("%v: a part of %d bytes in room %d has %d of %d", l, len(b)-3, room, n, limit)
		}
		part, used, err := decoder.Part(append(b[3:], "payload"...))
		if err != nil || used != len(b)-3 || part.Extent() != l.Extent() {
			t.Fatalf("%v: used %d of %d bytes: %v", l, used, len(b)-3, err)
		}
		if got, _ := walk(part); !slices.Equal(got, want[done:][:n]) {
			t.Fatalf("(%v) isn't %d bytes from %d of (%v)", part, n, done, l)
		}
		done += n
	}
}

// Large numbers take the most room, and deep loops have to be dropped.
func TestPartsOfVastLayouts(t *testing.T) {
	var decoder layout.Decoder
	forSeeds(t, 2000, func(r *rand.Rand) {
		vast := func() int { return 1 + r.IntN(layout.MaxSize>>(4+r.IntN(20))) }
		var list pattern.List
		for range 1 + r.IntN(2)*r.IntN(5) {
			list = append(list, pattern.Contiguous{Offset: vast(), Len: 1 + vast()>>10})
		}
		var d pattern.Description = list
		for range r.IntN(layout.MaxLoops + 1) {
			d = pattern.Nested{Count: 2 + r.IntN(2), Stride: vast() / 2 * (1 - 2*r.IntN(2)), Of: d}
		}
		l := compile(d)
		offset, room := r.IntN(l.Size()), layout.MinPart+r.IntN(40)
		b, n := l.AppendPart(nil, offset, math.MaxInt, room)
		part, _, err := decoder.Part(b)
		if err != nil || len(b) > room || part.Size() != n {
			t.Fatalf("%v: %d bytes in room %d: %v", l, len(b), room, err)
		}
		for _, i := range []int{0, r.IntN(n), n - 1} {
			got, _ := part.Run(i)
			if want, _ := l.Run(offset + i); got != want {
				t.Fatalf("byte %d of (%v) isn't byte %d of (%v)", i, part, offset+i, l)
			}
		}
	})
}

func TestPartsAreCompact(t *testing.T) {
	fields := pattern.List{{Len: 4}, {Offset: 8, Len: 16}, {Offset: 40, Len: 9}}
	for _, c := range []struct {
		d                   pattern.Description
		offset, limit, most int
	}{
		{strided(8e6, 8, 16), 3, 8e6 - 3, 20},
		{pattern.Nested{Count: 100, Stride: -1e6, Of: face(100, 100)}, 12345, 7e6, 32},
		{pattern.Nested{Count: 1e6, Stride: 56, Of: fields}, 7, 2e7, 32},
		{shuffled(100_000, 4096), 1e8, 64 << 10, 80},
		{pattern.Nested{Count: 2, Stride: 1, Of: shuffled(10_000, 8)}, 80_000 - 40, 80, 50}, // two rounds' ends
	} {
		l := compile(c.d)
		if b, n := l.AppendPart(nil, c.offset, c.limit, layout.MaxPart); n != c.limit || len(b) > c.most {
			t.Errorf("%v: %d bytes describe %d, want at most %d for %d", l, len(b), n, c.most, c.limit)
		}
	}
	if b, _ := compile(shuffled(10_000, 8)).AppendPart(nil, 0, 80_000, 1<<20); len(b) > layout.MaxPart {
		t.Errorf("a part has %d bytes", len(b))
	}
}

// The peers of every release must agree on this.
func TestPartBytes(t *testing.T) {
	for _, c := range []struct {
		description pattern.Description
		want        []byte
	}{
		{strided(80, 8, -16), []byte{0x98, 1, 0, 0x80, 1, 8, 1, 3, 31, 3, 20}},
		{pattern.Indexed{Block: 8, Indexes: []int{5, 0, 2, 9, 7}}, []byte{80, 1, 0, 8, 3, 3, 0, 0, 2, 12, 0, 3, 20}},
		{pattern.List{{Offset: 4, Len: 16}, {Offset: 40, Len: 6}, {Offset: 24, Len: 12}}, []byte{46, 2, 4, 1, 3, 0, 0, 8, 20, 3, 21, 6, 0, 11, 20}},
	} {
		if got, _ := compile(c.description).AppendPart(nil, 11, 20, layout.MinPart); !bytes.Equal(got, c.want) {
			t.Errorf("got %d, want %d", got, c.want)
		}
	}
}

var badParts = map[string][]byte{
	"beyond its extent":   {15, 0, 8, 8, 0, 0, 8},
	"loop beyond it":      {23, 0, 0, 8, 1, 2, 32, 0, 16},
	"list beyond it":      {23, 1, 0, 8, 0, 2, 0, 0, 16, 0, 0, 16},
	"loop below zero":     {99, 0, 8, 8, 1, 2, 31, 0, 16},
	"list below zero":     {99, 1, 0, 8, 0, 2, 0, 0, 17, 0, 0, 16},
	"no bytes":            {99, 0, 0, 8, 0, 0, 0},
	"too many bytes":      {99, 0, 0, 8, 0, 1, 8},
	"empty block":         {99, 0, 0, 0, 1, 2, 0, 0, 1},
	"empty run":           {99, 2, 0, 0, 2, 0, 0, 0, 0, 1, 0, 0, 1},
	"empty list":          {99, 1, 0, 8, 0, 0, 0, 0, 0, 0, 1},
	"empty loop":          {99, 0, 0, 8, 1, 0, 0, 0, 1},
	"unknown form":        {99, 3, 0, 8, 0, 0, 8},
	"too deep":            {99, 0, 0, 8, 9},
	"vast shift":          {99, 1, 0, 8, 64, 2, 0, 0, 2, 0, 0, 16},
	"a claim of a list":   {99, 1, 0, 8, 0, 0, 0, 16, 0, 0, 1},
	"overflowing product": append(binary.AppendUvarint([]byte{99, 0, 0, 8, 1}, 1<<47), 0, 0, 1),
	"endless number":      bytes.Repeat([]byte{0xff}, 20),
}

func TestBadPartsAreRefused(t *testing.T) {
	var decoder layout.Decoder
	refused := func(b []byte) bool {
		_, _, err := decoder.Part(b)
		return errors.Is(err, layout.ErrInvalid) || errors.Is(err, layout.ErrLimit)
	}
	for name, b := range badParts {
		if !refused(b) {
			t.Errorf("%s: accepted", name)
		}
	}
	good, _ := compile(pattern.Nested{Count: 9, Stride: 999, Of: ragged(5)}).AppendPart(nil, 1, 500, layout.MaxPart)
	for n := range len(good) + 1 {
		if refused(good[:n]) != (n < len(good)) {
			t.Errorf("the first %d of %d bytes were misjudged", n, len(good))
		}
	}
}

func FuzzPart(f *testing.F) {
	for _, b := range badParts {
		f.Add(b)
	}
	for seed := range uint64(30) {
		l, _ := randomLayout(rand.New(rand.NewPCG(seed, 0)), 240, false)
		b, _ := l.AppendPart(nil, 3, 200, 100)
		f.Add(b)
	}
	var decoder layout.Decoder
	f.Fuzz(func(t *testing.T, b []byte) {
		l, used, err := decoder.Part(b)
		if err != nil {
			return
		}
		if used > len(b) || l.Size() < 1 {
			t.Fatalf("%v: used %d of %d bytes", l, used, len(b))
		}
		checkUntrusted(t, l)
	})
}

// checkUntrusted checks that both ends of l's stream lie within its extent, and can be copied and sent.
func checkUntrusted(t *testing.T, l *layout.Layout) {
	n := min(l.Size(), 2000)
	for _, offset := range []int{0, l.Size() - n} {
		var window layout.Layout
		l.Slice(&window, offset, n)
		offsets, _ := walk(&window)
		if n > 0 && (slices.Min(offsets) < 0 || slices.Max(offsets) >= l.Extent()) {
			t.Fatalf("%v leaves its extent of %d", l, l.Extent())
		}
		r := rand.New(rand.NewPCG(1, 2))
		if checkParts(t, r, new(layout.Decoder), &window, offsets); l.Extent() > 1<<16 {
			continue
		}
		a, got := layout.Area{Bytes: randomBytes(r, l.Extent()), Layout: l}, make([]byte, n)
		a.Gather(got, offset)
		for i, at := range offsets {
			if got[i] != a.Bytes[at] {
				t.Fatalf("%v: byte %d is wrong", l, offset+i)
			}
		}
		before := bytes.Clone(a.Bytes)
		if a.Scatter(offset, got); !bytes.Equal(a.Bytes, before) {
			t.Fatalf("%v: putting its own bytes back changed them", l)
		}
	}
}
