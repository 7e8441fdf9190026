// Package pattern describes data that is not one flat buffer, such as a matrix's column, a grid's
// face or a pool's scattered blocks, so that it can be moved in one request.
//
// A pattern selects bytes of a buffer in an order, its stream. Write a [Description] and [Compile] it
// once. Then use the [Pattern] on any buffer, with [Copy] or in a transfer, which moves one stream
// into another of the same size. The two patterns need have nothing else in common.
//
// Offsets count from the start of the buffer, and are never negative. Counts and lengths may be zero.
// A source may select a byte more than once, but a destination may not.
//
// [Bytes] and [Numbers] view a []float64 or the like as bytes, and back, for any call that takes bytes.
// docs/patterns.md is the manual.
package pattern

import "github.com/darter-rdma/darter/internal/layout"

// The limits of a pattern. Passing one is an [ErrLimit].
const (
	// MaxLoops is how deep a pattern's loops can be, once those that continue each other are merged.
	MaxLoops = 8
	// MaxNesting is how many descriptions can lie within each other, before any merging.
	MaxNesting = 64
	// MaxEntries is the greatest length of a [List], and of the indexes of an [Indexed].
	MaxEntries = 1 << 20
	// MaxSize is the greatest size and extent: 1<<47 bytes, or the greatest int if that is less.
	MaxSize = layout.MaxSize
)

// The kinds of error that calls return. Test for them with [errors.Is]; the error's text gives
// the particulars.
var (
	// ErrInvalid means that an argument is wrong.
	ErrInvalid = layout.ErrInvalid
	// ErrLimit means that a pattern passes one of the limits. It is also the error of a destination
	// that can't be checked for overlap: one whose loops interleave irregularly, and make more than
	// [MaxEntries] runs even without the longest of them.
	ErrLimit = layout.ErrLimit
	// ErrSize means that the two sides' sizes differ. It is also an ErrInvalid.
	ErrSize = layout.ErrSize
	// ErrBounds means that a pattern's extent is greater than its memory. It is also an ErrInvalid.
	ErrBounds = layout.ErrBounds
	// ErrOverlap means that a destination selects a byte twice. It is also an ErrInvalid.
	ErrOverlap = layout.ErrOverlap
	// ErrVersion means that a binary form has a version that this program can't read.
	ErrVersion = layout.ErrVersion
)
