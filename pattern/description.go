package pattern

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/layout"
)

// A Description is a [Contiguous], [Strided], [Nested], [Indexed], [List] or [Subarray], or a pointer
// to one. These are plain values that belong to the caller.
type Description interface{ description() }

// Contiguous selects Len bytes from Offset on.
type Contiguous struct{ Offset, Len int }

// Strided selects Count blocks of Block bytes, whose starts are Stride bytes apart. With a negative
// stride the first block lies highest, and the last at offset 0: Strided{Count: 4, Block: 8,
// Stride: -16} visits 48, 32, 16 and 0. To begin elsewhere, slice the buffer, or put a [Contiguous]
// in a [Nested].
type Strided struct{ Count, Block, Stride int }

// Nested selects Count copies of Of, Stride bytes apart. With a negative stride the first copy
// lies highest, and the last is where Of itself lies.
type Nested struct {
	Count, Stride int
	Of            Description
}

// Indexed selects blocks of Block bytes, of which the i-th lies at offset Indexes[i]*Block.
type Indexed struct {
	Block   int
	Indexes []int
}

// List selects its runs in turn.
type List []Contiguous

// Subarray selects a box from an array whose elements have Element bytes each. Shape is the array's
// dimensions, Start the box's first corner and Size its dimensions, all counted in elements. The
// array and the stream are in row-major order: the last index varies fastest.
type Subarray struct {
	Element            int
	Shape, Start, Size []int
}

func (Contiguous) description() {}
func (Strided) description()    {}
func (Nested) description()     {}
func (Indexed) description()    {}
func (List) description()       {}
func (Subarray) description()   {}

// describe gives b a description that lies within depth others.
func describe(b *layout.Builder, d Description, depth int) error {
	if depth == MaxNesting {
		return fmt.Errorf("%w: descriptions can be nested at most %d deep; does one contain itself?",
			ErrLimit, MaxNesting)
	}
	switch d := value(d).(type) {
	case Contiguous:
		return d.describe(b)
	case Strided:
		return d.describe(b)
	case Nested:
		return d.describe(b, depth)
	case Indexed:
		return d.describe(b)
	case List:
		return d.describe(b)
	case Subarray:
		return d.describe(b)
	case nil:
		return fmt.Errorf("%w: a description is nil", ErrInvalid)
	default:
		return fmt.Errorf("%w: %T only embeds a description; pass the description itself", ErrInvalid, d)
	}
}

// value returns what d points to, or d if it is no pointer.
func value(d Description) Description {
	switch d := d.(type) {
	case *Contiguous:
		return follow(d)
	case *Strided:
		return follow(d)
	case *Nested:
		return follow(d)
	case *Indexed:
		return follow(d)
	case *List:
		return follow(d)
	case *Subarray:
		return follow(d)
	}
	return d
}

func follow[D Description](d *D) Description {
	if d == nil {
		return nil
	}
	return *d
}

func negative(name string, value int) error {
	return fmt.Errorf("%w: %s is %d, but can't be negative", ErrInvalid, name, value)
}

func tooLong(name string, length int) error {
	return fmt.Errorf("%w: %s has %d entries, but can have at most %d", ErrLimit, name, length, MaxEntries)
}

func (c Contiguous) describe(b *layout.Builder) error {
	switch {
	case c.Offset < 0:
		return negative("Contiguous.Offset", c.Offset)
	case c.Len < 0:
		return negative("Contiguous.Len", c.Len)
	}
	b.Add(c.Offset, c.Len)
	return nil
}

func (s Strided) describe(b *layout.Builder) error {
	switch {
	case s.Count < 0:
		return negative("Strided.Count", s.Count)
	case s.Block < 0:
		return negative("Strided.Block", s.Block)
	}
	b.Add(0, s.Block)
	b.Repeat(s.Count, s.Stride)
	return nil
}

func (n Nested) describe(b *layout.Builder, depth int) error {
	if n.Count < 0 {
		return negative("Nested.Count", n.Count)
	}
	if err := describe(b, n.Of, depth+1); err != nil {
		return err
	}
	b.Repeat(n.Count, n.Stride)
	return nil
}

func (x Indexed) describe(b *layout.Builder) error {
	switch {
	case x.Block < 0:
		return negative("Indexed.Block", x.Block)
	case len(x.Indexes) > MaxEntries:
		return tooLong("Indexed.Indexes", len(x.Indexes))
	}
	b.Grow(len(x.Indexes))
	for i, index := range x.Indexes {
		if index < 0 {
			return negative(fmt.Sprintf("Indexed.Indexes[%d]", i), index)
		}
		at, ok := layout.Product(index, x.Block)
		if !ok {
			return fmt.Errorf("%w, and Indexed.Indexes[%d] is %d", layout.ErrTooLarge, i, index)
		}
		b.Add(at, x.Block)
	}
	return nil
}

func (l List) describe(b *layout.Builder) error {
	if len(l) > MaxEntries {
		return tooLong("the List", len(l))
	}
	b.Grow(len(l))
	for i, run := range l {
		if err := run.describe(b); err != nil {
			return fmt.Errorf("%w (in List[%d])", err, i)
		}
	}
	return nil
}

func (s Subarray) describe(b *layout.Builder) error {
	switch {
	case s.Element < 0:
		return negative("Subarray.Element", s.Element)
	case len(s.Shape) == 0 || len(s.Start) != len(s.Shape) || len(s.Size) != len(s.Shape):
		return fmt.Errorf("%w: Subarray's Shape, Start and Size have %d, %d and %d dimensions, but need "+
			"the same number, and at least one", ErrInvalid, len(s.Shape), len(s.Start), len(s.Size))
	}
	b.Add(0, s.Element)
	stride := s.Element
	for i := len(s.Shape) - 1; i >= 0; i-- {
		shape, start, size := s.Shape[i], s.Start[i], s.Size[i]
		if min(shape, start, size) < 0 || size > shape-start {
			return fmt.Errorf("%w: in dimension %d, the Subarray's Start %d and Size %d don't lie within "+
				"its Shape %d", ErrInvalid, i, start, size, shape)
		}
		b.Move(start, stride)
		b.Repeat(size, stride)
		var ok bool
		if stride, ok = layout.Product(stride, shape); !ok {
			return fmt.Errorf("%w, as can a Subarray's whole array", layout.ErrTooLarge)
		}
	}
	return nil
}
