package hello

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The longest texts, in bytes.
const (
	MaxName   = 32
	MaxReason = 200
)

// Printable returns text with a question mark for whatever
// doesn't print, and cut between two characters to at most limit bytes.
func Printable(text string, limit int) string {
	var out strings.Builder
	for _, r := range text {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			r = '?'
		}
		if out.Len()+utf8.RuneLen(r) > limit {
			break
		}
		out.WriteRune(r)
	}
	return out.String()
}

// Abridged returns text as it is sent: printable, and if it has more than limit bytes, with dots in
// place of its middle. An error's end is kept, since that names the cure.
func Abridged(text string, limit int) string {
	const mark = " ... "
	if text = Printable(text, math.MaxInt); len(text) <= limit {
		return text
	}
	start := Printable(text, (limit-len(mark))/2)
	end := len(text) - (limit - len(mark) - len(start))
	for end < len(text) && !utf8.RuneStart(text[end]) {
		end++
	}
	return start + mark + text[end:]
}

func appendText(b []byte, text string, limit int) []byte {
	text = Abridged(text, limit)
	return append(append(b, byte(len(text))), text...)
}

func appendAddress(b []byte, address netip.AddrPort) []byte {
	host := address.Addr().As16()
	return binary.BigEndian.AppendUint16(append(b, host[:]...), address.Port())
}

// flags packs bits into a byte, the first as the lowest.
func flags(bits ...bool) (packed byte) {
	for i, set := range bits {
		if set {
			packed |= 1 << i
		}
	}
	return packed
}

var errShort = errors.New("the message is cut short")

// A reader takes fields off a message. After its first error they are all zero.
type reader struct {
	rest []byte
	err  error
}

func open(b []byte, want Kind) *reader {
	if len(b) <= len(Magic) || string(b[:len(Magic)]) != Magic {
		return &reader{err: ErrForeign}
	}
	r := &reader{rest: b[len(Magic):]}
	if kind := Kind(r.byte()); kind != want {
		r.fail(fmt.Errorf("a message of kind %d came in place of kind %d", kind, want))
	}
	return r
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.rest, r.err = nil, err
	}
}

func (r *reader) fill(field []byte) {
	if len(r.rest) < len(field) {
		r.fail(errShort)
	}
	r.rest = r.rest[copy(field, r.rest):]
}

func (r *reader) byte() byte {
	var field [1]byte
	r.fill(field[:])
	return field[0]
}

func (r *reader) uint32() uint32 {
	var field [4]byte
	r.fill(field[:])
	return binary.BigEndian.Uint32(field[:])
}

func (r *reader) uint64() uint64 { return uint64(r.uint32())<<32 | uint64(r.uint32()) }

func (r *reader) flags(bits ...*bool) {
	packed := r.byte()
	for i, bit := range bits {
		*bit = packed>>i&1 != 0
	}
}

func (r *reader) versions() Versions { return Versions{r.byte(), r.byte()} }

func (r *reader) count(least, most int) int {
	n := int(r.byte())
	if n < least || n > most {
		r.fail(fmt.Errorf("a length is %d, but must be from %d to %d", n, least, most))
		return 0
	}
	return n
}

func (r *reader) text(limit int) string {
	field := make([]byte, r.count(0, limit))
	r.fill(field)
	return Printable(string(field), limit)
}

func (r *reader) address() netip.AddrPort {
	var host [16]byte
	var port [2]byte
	r.fill(host[:])
	r.fill(port[:])
	return netip.AddrPortFrom(netip.AddrFrom16(host).Unmap(), binary.BigEndian.Uint16(port[:]))
}
