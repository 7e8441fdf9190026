package pattern

import "github.com/darter-rdma/darter/internal/layout"

// A Pattern is a compiled [Description]. It never changes, and is safe for concurrent use. Its zero
// value selects nothing. Where a call takes nil for all of a slice, only that slice has a size, so of a nil
// pattern's own methods only String may be called.
type Pattern layout.Layout

// Compile checks a description, and returns its simplest form: it drops what is empty, merges runs
// and loops that continue each other, and turns a regular list into loops. It keeps no reference to d.
func Compile(d Description) (*Pattern, error) {
	var b layout.Builder
	if err := describe(&b, d, 0); err != nil {
		return nil, err
	}
	l, err := b.Layout()
	return (*Pattern)(l), err
}

// MustCompile is [Compile] for a description that is known to be right. It panics on an error.
func MustCompile(d Description) *Pattern {
	p, err := Compile(d)
	if err != nil {
		panic(err)
	}
	return p
}

func (p *Pattern) layout() *layout.Layout { return (*layout.Layout)(p) }

// Size returns the number of bytes in the stream.
func (p *Pattern) Size() int { return p.layout().Size() }

// Extent returns the least length of a buffer that holds the pattern.
func (p *Pattern) Extent() int { return p.layout().Extent() }

// Runs returns the number of contiguous pieces in the stream. Where the last of several pieces
// in one turn of a loop happens to touch the first of the next, they count as two.
func (p *Pattern) Runs() int { return p.layout().Runs() }

// String returns a short summary for people, however long the pattern is.
func (p *Pattern) String() string {
	if p == nil {
		return "whole"
	}
	return p.layout().String()
}

// AppendBinary appends the pattern's binary form to b, and never fails. The form begins with
// a version, and is the same on every machine.
func (p *Pattern) AppendBinary(b []byte) ([]byte, error) { return p.layout().AppendBinary(b), nil }

// MarshalBinary returns the pattern's binary form, and never fails.
func (p *Pattern) MarshalBinary() ([]byte, error) { return p.AppendBinary(nil) }

// UnmarshalBinary sets p, which must not be in use yet, from its binary form, and checks that as [Compile]
// does. An error leaves p as it was. It keeps no reference to b, and allocates in proportion to its
// length, so b needn't be trusted.
func (p *Pattern) UnmarshalBinary(b []byte) error {
	parsed, err := layout.Parse(b)
	if err == nil {
		*p = Pattern(*parsed)
	}
	return err
}
