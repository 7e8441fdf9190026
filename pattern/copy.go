package pattern

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/layout"
)

// Copy copies the stream that from selects in src to the stream that to selects in dst. A nil
// pattern selects its whole slice. Copy uses no temporary buffer, and touches no byte that isn't
// selected, so other goroutines may use the gaps meanwhile.
//
// It fails before it writes anything if the sizes differ ([ErrSize]), a pattern leaves its slice
// ([ErrBounds]), or the destination overlaps itself ([ErrOverlap]).
//
// The slices may share memory, or be the same, as long as no byte is selected on both sides.
// That is not checked. Bytes are copied in no particular order, so if one is, the values that
// the destination's selection ends up with are unspecified.
func Copy(dst []byte, to *Pattern, src []byte, from *Pattern) error {
	return CopyPart(dst, to, src, from, 0, layout.Area{Bytes: src, Layout: from.layout()}.Size())
}

// CopyPart is [Copy] for only the n bytes of the two streams from offset on. It keeps no state, so
// a copy can stop and resume at any byte, and its parts can run in any order or at the same time.
// Each call checks the whole patterns, in constant time.
func CopyPart(dst []byte, to *Pattern, src []byte, from *Pattern, offset, n int) error {
	sink, source := layout.Area{Bytes: dst, Layout: to.layout()}, layout.Area{Bytes: src, Layout: from.layout()}
	size := source.Size()
	if err := layout.Match(sink.Size(), size); err != nil {
		return err
	}
	if from != nil {
		if err := source.Layout.CheckSource(len(src)); err != nil {
			return fmt.Errorf("source: %w", err)
		}
	}
	if to != nil {
		if err := sink.Layout.CheckSink(len(dst)); err != nil {
			return err
		}
	}
	if offset < 0 || n < 0 || n > size-offset {
		return fmt.Errorf("%w: %d bytes from offset %d don't lie within a stream of %d", ErrInvalid, n, offset, size)
	}
	layout.Copy(sink, offset, source, offset, n)
	return nil
}
