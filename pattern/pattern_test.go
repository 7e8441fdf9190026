package pattern_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/pattern"
)

// nest puts d in loops that don't merge.
func nest(d pattern.Description, loops int) pattern.Description {
	for stride := 100; loops > 0; loops, stride = loops-1, stride*3 {
		d = pattern.Nested{Count: 2, Stride: stride, Of: d}
	}
	return d
}

func TestCompileSimplifies(t *testing.T) {
	word := pattern.Contiguous{Len: 8}
	for _, c := range []struct {
		d    pattern.Description
		want string
		runs int
	}{
		{pattern.Contiguous{Offset: 9}, "empty", 0},
		{pattern.Strided{Block: math.MaxInt, Stride: math.MaxInt}, "empty", 0},
		{pattern.Nested{Count: math.MaxInt, Stride: math.MinInt, Of: pattern.List{}}, "empty", 0},
		{&pattern.Nested{Count: 1, Stride: math.MinInt, Of: &word}, "8 bytes, first at 0", 1},
		{pattern.Strided{Count: 4, Block: 8, Stride: 8}, "32 bytes, first at 0", 1},
		{pattern.Strided{Count: 4, Block: 8, Stride: -16}, "4 every -16 of 8 bytes, first at 48", 4},
		{pattern.Nested{Count: 3, Stride: 64, Of: pattern.Strided{Count: 4, Block: 8, Stride: 16}}, "12 every 16 of 8 bytes, first at 0", 12},
		{pattern.List{{Offset: 4, Len: 4}, {Offset: 99, Len: 0}, {Offset: 8, Len: 2}, {Offset: 20, Len: 1}}, "2 runs with 7 bytes, first at 4", 2},
		{pattern.List{{Offset: 0, Len: 4}, {Offset: 4, Len: 4}, {Offset: 16, Len: 8}, {Offset: 32, Len: 8}}, "3 every 16 of 8 bytes, first at 0", 3},
		{pattern.List{{Offset: 0, Len: 1}, {Offset: 2, Len: 3}, {Offset: 10, Len: 1}, {Offset: 12, Len: 3}}, "2 every 10 of 2 runs with 4 bytes, first at 0", 4},
		{pattern.Indexed{Block: 8, Indexes: []int{3, 4, 5}}, "24 bytes, first at 24", 1},
		{pattern.Indexed{Block: 1, Indexes: []int{20, 22, 24, 10, 12, 14}}, "2 every -10 of 3 every 2 of 1 bytes, first at 20", 6},
		{pattern.Indexed{Block: 8, Indexes: []int{9, 3, 4, 0, 7, 12, 1, 20, 15}}, "9 blocks of 8 bytes, first at 72", 8},
		{pattern.Subarray{Element: 4, Shape: []int{5, 6, 7}, Start: []int{1, 0, 0}, Size: []int{2, 6, 7}}, "336 bytes, first at 168", 1},
	} {
		if p := pattern.MustCompile(c.d); p.String() != c.want || p.Runs() != c.runs {
			t.Errorf("%+v is %q in %d runs, want %q in %d", c.d, p, p.Runs(), c.want, c.runs)
		}
	}
}

func TestCompileAcceptsTheLimits(t *testing.T) {
	indexes := make([]int, pattern.MaxEntries)
	for i := range indexes {
		indexes[i] = 3*i + i*i%7%2
	}
	for size, d := range map[int]pattern.Description{
		pattern.MaxSize:    pattern.Contiguous{Len: pattern.MaxSize},
		1:                  pattern.Contiguous{Offset: pattern.MaxSize - 1, Len: 1},
		pattern.MaxEntries: pattern.Indexed{Block: 1, Indexes: indexes},
		8 << 8:             nest(pattern.Strided{Count: 2, Block: 4, Stride: 4}, pattern.MaxLoops),
		2 << 8:             nest(pattern.List{{Offset: 0, Len: 1}, {Offset: 5, Len: 1}}, pattern.MaxLoops), // no room to become a loop
	} {
		form, _ := pattern.MustCompile(d).MarshalBinary()
		p := new(pattern.Pattern)
		if err := p.UnmarshalBinary(form); err != nil || p.Size() != size || len(p.String()) > 300 {
			t.Errorf("got %v and %v, want %d bytes", p, err, size)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	cycle := &pattern.Nested{Count: 1}
	cycle.Of = cycle
	one, top := []int{1}, pattern.Contiguous{Offset: pattern.MaxSize - 8, Len: 8}
	for _, c := range []struct {
		d    pattern.Description
		kind error
		text string
	}{
		{nil, pattern.ErrInvalid, "nil"},
		{(*pattern.List)(nil), pattern.ErrInvalid, "nil"},
		{pattern.Nested{Count: 1}, pattern.ErrInvalid, "nil"},
		{struct{ pattern.List }{}, pattern.ErrInvalid, "embeds"},
		{pattern.Contiguous{Offset: -1}, pattern.ErrInvalid, "Offset is -1"},
		{pattern.List{{}, {Len: -1}}, pattern.ErrInvalid, "List[1]"},
		{pattern.Strided{Count: -1}, pattern.ErrInvalid, "Count"},
		{pattern.Strided{Block: -1}, pattern.ErrInvalid, "Block"},
		{pattern.Nested{Count: -1, Of: top}, pattern.ErrInvalid, "Count"},
		{pattern.Indexed{Block: -1}, pattern.ErrInvalid, "Block"},
		{pattern.Indexed{Block: 1, Indexes: []int{0, -4}}, pattern.ErrInvalid, "Indexes[1] is -4"},
		{pattern.Subarray{Element: -1}, pattern.ErrInvalid, "Element"},
		{pattern.Subarray{Element: 1, Shape: one, Size: one}, pattern.ErrInvalid, "1, 0 and 1 dimensions"},
		{pattern.Subarray{Element: 1, Shape: one, Start: one, Size: one}, pattern.ErrInvalid, "dimension 0"},
		{cycle, pattern.ErrLimit, "contain itself"},
		{nest(pattern.Contiguous{Len: 1}, pattern.MaxLoops+1), pattern.ErrLimit, "9 loops"},
		{make(pattern.List, pattern.MaxEntries+1), pattern.ErrLimit, "entries"},
		{pattern.Indexed{Indexes: make([]int, pattern.MaxEntries+1)}, pattern.ErrLimit, "entries"},
		{pattern.Contiguous{Offset: math.MaxInt, Len: math.MaxInt}, pattern.ErrLimit, "extent"},
		{pattern.List{{Len: pattern.MaxSize}, {Len: 1}}, pattern.ErrLimit, "size"},
		{pattern.Strided{Count: math.MaxInt, Block: 2}, pattern.ErrLimit, "size"},
		{pattern.Strided{Count: 5, Block: 1, Stride: math.MaxInt/2 + 1}, pattern.ErrLimit, "extent"},
		{pattern.Strided{Count: 2, Block: 1, Stride: math.MinInt}, pattern.ErrLimit, "extent"},
		{pattern.Nested{Count: 2, Stride: 1, Of: top}, pattern.ErrLimit, "extent"},
		{pattern.Nested{Count: 2, Stride: -1, Of: top}, pattern.ErrLimit, "extent"},
		{pattern.Indexed{Block: 4, Indexes: []int{math.MaxInt/2 + 1}}, pattern.ErrLimit, "Indexes[0]"},
		{pattern.Subarray{Element: 8, Shape: []int{math.MaxInt}, Start: one, Size: one}, pattern.ErrLimit, "whole array"},
	} {
		if p, err := pattern.Compile(c.d); p != nil || !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("a %T gave %v, want %v with %q", c.d, err, c.kind, c.text)
		}
	}
}

func TestCompileKeepsNoReference(t *testing.T) {
	indexes, dst := []int{3, 0, 2}, make([]byte, 3)
	p := pattern.MustCompile(pattern.Indexed{Block: 1, Indexes: indexes})
	clear(indexes)
	if err := pattern.Copy(dst, nil, []byte("abcd"), p); err != nil || string(dst) != "dac" {
		t.Errorf("got %q and %v", dst, err)
	}
}

// These bytes may be in users' files: a change needs a new version.
func TestBinaryForm(t *testing.T) {
	for want, p := range map[string]*pattern.Pattern{
		"01 00 00 00 00 0000":                        {},
		"01 00 30 08 01 041f 0000":                   pattern.MustCompile(pattern.Strided{Count: 4, Block: 8, Stride: -16}),
		"01 01 28 08 03 030000 0b 02 00 0000":        pattern.MustCompile(pattern.Indexed{Block: 8, Indexes: []int{5, 0, 2}}),
		"01 02 04 01 020000 01 0e 03 01 ac0250 0000": pattern.MustCompile(pattern.Nested{Count: 300, Stride: 40, Of: pattern.List{{Offset: 4, Len: 2}, {Offset: 20, Len: 6}}}),
	} {
		form, _ := hex.DecodeString(strings.ReplaceAll(want, " ", ""))
		if got, _ := p.AppendBinary([]byte{7}); !bytes.Equal(got, append([]byte{7}, form...)) {
			t.Errorf("%v is %x, want %s", p, got[1:], want)
		}
		var parsed pattern.Pattern
		if err := parsed.UnmarshalBinary(form); err != nil || parsed.String() != p.String() {
			t.Errorf("%s is %v: %v", want, &parsed, err)
		}
		for n := range form {
			if err := parsed.UnmarshalBinary(form[:n]); !errors.Is(err, pattern.ErrInvalid) {
				t.Errorf("%d bytes of %s gave %v", n, want, err)
			}
		}
		if err := parsed.UnmarshalBinary(append(form, 0)); !errors.Is(err, pattern.ErrInvalid) {
			t.Errorf("a byte after %s gave %v", want, err)
		}
		form[0]++
		if err := parsed.UnmarshalBinary(form); !errors.Is(err, pattern.ErrVersion) || parsed.String() != p.String() {
			t.Errorf("version 2 gave %v: %v", &parsed, err)
		}
	}
}

func TestCopyFailsBeforeItWrites(t *testing.T) {
	spread := pattern.MustCompile(pattern.Strided{Count: 4, Block: 2, Stride: 4})
	sliding := pattern.MustCompile(pattern.Strided{Count: 4, Block: 2, Stride: 1})
	dst, src := make([]byte, 14), []byte("abcdefghijklmn")
	for name, c := range map[string]struct{ err, kind error }{
		"sizes":             {pattern.Copy(dst, spread, src, nil), pattern.ErrSize},
		"slices":            {pattern.Copy(dst, nil, src[:3], nil), pattern.ErrSize},
		"zero value":        {pattern.Copy(dst, new(pattern.Pattern), src, nil), pattern.ErrSize},
		"short destination": {pattern.Copy(dst[:13], spread, src, spread), pattern.ErrBounds},
		"short source":      {pattern.CopyPart(dst, spread, src[:13], spread, 0, 1), pattern.ErrBounds},
		"overlap":           {pattern.Copy(dst, sliding, src, spread), pattern.ErrOverlap},
		"beyond the stream": {pattern.CopyPart(dst, spread, src, spread, 1, 8), pattern.ErrInvalid},
		"negative offset":   {pattern.CopyPart(dst, spread, src, spread, -1, 1), pattern.ErrInvalid},
		"negative length":   {pattern.CopyPart(dst, spread, src, spread, 1, -1), pattern.ErrInvalid},
	} {
		if !errors.Is(c.err, c.kind) || !errors.Is(c.err, pattern.ErrInvalid) {
			t.Errorf("%s: got %v, want %v", name, c.err, c.kind)
		}
	}
	if slices.Max(dst) != 0 {
		t.Errorf("the destination became %q", dst)
	}
	if err := pattern.Copy(dst[:8], nil, src, sliding); err != nil || string(dst[:8]) != "abbccdde" {
		t.Errorf("a source that overlaps gave %q and %v", dst, err)
	}
}

func TestCopyAllocatesNothing(t *testing.T) {
	p := pattern.MustCompile(pattern.Strided{Count: 256, Block: 8, Stride: 16})
	if n := testing.AllocsPerRun(5, func() {
		var dst, src [4096]byte
		if err := pattern.Copy(dst[:], p, src[:2048], nil); err != nil {
			t.Fatal(err)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
