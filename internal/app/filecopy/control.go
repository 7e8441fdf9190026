package filecopy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A control message is the magic, a version of two bytes, a code, and for a failure
// its text. Every version must start with the first two, on the same tag.
const (
	magic          = "darter copy\n"
	version        = 1
	maxControlSize = 4096
)

const (
	codeHello = iota
	codeOK
	codeFailure // of no known cause; the known ones follow
)

// causes holds the failures that have a code of their own, in the order of the codes.
var causes = []error{
	ErrVersion, ErrProtocol, ErrLimit, ErrUnsafePath, ErrExists, ErrDiskFull, ErrChecksum, ErrChanged, ErrInterrupted, ErrForeign,
}

func encodeControl(code byte) []byte {
	return append(binary.BigEndian.AppendUint16([]byte(magic), version), code)
}

func encodeFailure(err error) []byte {
	known := slices.IndexFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	b := append(encodeControl(byte(codeFailure+1+known)), err.Error()...)
	return b[:min(len(b), maxControlSize)]
}

// A peerError is a failure that the other end met.
type peerError struct {
	cause error // nil if it has no code
	text  string
}

func (e *peerError) Error() string { return "the other end says: " + e.text }
func (e *peerError) Unwrap() error { return e.cause }

// checkControl returns nil for a message with the wanted code, and a *peerError for
// a failure.
func checkControl(b []byte, want byte) error {
	b, ok := bytes.CutPrefix(b, []byte(magic))
	if !ok || len(b) < 2 {
		return fmt.Errorf("%w: the other end is neither darter send nor darter recv", ErrProtocol)
	}
	if theirs := binary.BigEndian.Uint16(b); theirs != version {
		return fmt.Errorf("%w: the other end has %d, and this one %d; run the same release of darter on both",
			ErrVersion, theirs, version)
	}
	switch b = b[2:]; {
	case len(b) == 1 && b[0] == want:
		return nil
	case len(b) == 0 || b[0] < codeFailure:
		return fmt.Errorf("%w: a control message is out of place", ErrProtocol)
	}
	failure := &peerError{text: strings.Map(printable, string(b[1:]))}
	if known := int(b[0]) - codeFailure - 1; known >= 0 && known < len(causes) {
		failure.cause = causes[known]
	}
	return failure
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}
