package layout

import (
	"errors"
	"fmt"
)

// The kinds of error, which the package pattern documents.
var (
	ErrInvalid       = errors.New("invalid argument")
	ErrLimit         = errors.New("limit exceeded")
	ErrSize    error = &invalidError{"the sizes differ"}
	ErrBounds  error = &invalidError{"the pattern leaves its memory"}
	ErrOverlap error = &invalidError{"the destination overlaps itself"}
	ErrVersion       = errors.New("unknown version")
)

// An invalidError is a narrower kind of ErrInvalid.
type invalidError struct{ text string }

func (e *invalidError) Error() string { return e.text }
func (*invalidError) Unwrap() error   { return ErrInvalid }

// ErrTooLarge is the ErrLimit of a size or an extent beyond MaxSize.
var ErrTooLarge = fmt.Errorf("%w: a pattern's size and extent can be at most %d bytes", ErrLimit, MaxSize)

// Match returns an ErrSize unless a destination and a source are of one size.
func Match(toSize, fromSize int) error {
	if toSize == fromSize {
		return nil
	}
	return fmt.Errorf("%w: the destination has %d bytes and the source %d, but they must be equal",
		ErrSize, toSize, fromSize)
}

// CheckSource returns an error unless l can be read from a buffer of the given length.
func (l *Layout) CheckSource(length int) error {
	if l.extent <= length {
		return nil
	}
	return fmt.Errorf("%w: it needs %d bytes, but there are %d", ErrBounds, l.extent, length)
}

// CheckSink returns an error unless l can be written to a buffer of the given length. A window
// is judged as its whole pattern. The first call on an entangled layout may be slow: see verdict.
func (l *Layout) CheckSink(length int) error {
	if err := l.CheckSource(length); err != nil || l.overlap == nil {
		return err
	}
	return l.overlap.result()
}
