package shape

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A step leads into a value from the one around it. Steps are made on the way back out, and only
// for faults and large members. Those into elements have neither field, text nor key.
type step struct {
	outer *step
	field string
	text  string
	index int
	key   *plan
	keyAt addr
	depth int // of the value around it; set by the encoder alone
}

const (
	intoKey    = "{key}"
	unknownKey = "[?]"

	// Of a longer path, only the ends are shown.
	maxStepsShown = 32
	// A longer key, name or message is cut short.
	maxTextShown = 256
)

func (s *step) String() string {
	switch {
	case s.field != "":
		return "." + s.field
	case s.text != "":
		return s.text
	case s.key == nil:
		return "[" + strconv.Itoa(s.index) + "]"
	case s.key.kind == kindString:
		return "[" + quote(*s.keyAt.asString()) + "]"
	case s.key.raw && s.key.size <= maxTextShown:
		return fmt.Sprintf("[%v]", s.keyAt.typed(s.key.typ).Elem())
	}
	if key, ok := s.keyAt.typed(s.key.typ).Interface().(fmt.Stringer); ok && s.key.kind.marshals() {
		return "[" + quote(key.String()) + "]"
	}
	return unknownKey
}

// path returns the way from the whole value up to and including s, in Go's syntax.
func (s *step) path() string {
	var steps []*step
	for ; s != nil; s = s.outer {
		steps = append(steps, s)
	}
	if n := len(steps); n > maxStepsShown {
		const end = maxStepsShown / 4
		steps = slices.Replace(steps, end, n-end, &step{text: fmt.Sprintf("(%d more)", n-2*end)})
	}
	var path strings.Builder
	for _, s := range slices.Backward(steps) {
		path.WriteString(s.String())
	}
	return path.String()
}

// place is path for a sentence.
func (s *step) place() string {
	if s == nil {
		return "the value"
	}
	return s.path()
}

func quote(text string) string {
	if len(text) > maxTextShown {
		return strconv.Quote(text[:maxTextShown]) + "..."
	}
	return strconv.Quote(text)
}

func nameOf(t reflect.Type) string {
	name := t.String()
	if len(name) > maxTextShown {
		return strings.ToValidUTF8(name[:maxTextShown], "") + "..."
	}
	return name
}

// A fault is an error that gathers its path as it is returned.
type fault struct {
	kind, what           error
	innermost, outermost *step
}

func faultf(kind error, format string, args ...any) *fault {
	return &fault{kind: kind, what: fmt.Errorf(format, args...)}
}

// within adds a step on the outside, and returns f.
func (f *fault) within(s step) *fault {
	if f.innermost == nil {
		f.innermost = &s
	} else {
		f.outermost.outer = &s
	}
	f.outermost = &s
	return f
}

// at sets the whole path, and returns f.
func (f *fault) at(innermost *step) *fault {
	f.innermost = innermost
	return f
}

func (f *fault) err() error {
	if f.innermost == nil {
		return fmt.Errorf("%w: %w", f.kind, f.what)
	}
	return fmt.Errorf("%w: at %s: %w", f.kind, f.innermost.path(), f.what)
}

// A quotedError is another package's error, which may repeat what a peer sent.
type quotedError struct{ cause error }

func (e quotedError) Error() string { return quote(e.cause.Error()) }

func (e quotedError) Unwrap() error { return e.cause }
