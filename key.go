package darter

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"log/slog"

	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// A Key opens a [Grant] to any peer of its node that has it, on any transport. It holds a
// secret of 128 bits, so hand it only to those who are to use it. It is a plain, comparable
// value, and is good until the grant is revoked or the node closed. Packages fmt and slog leave the secret
// out, but can't when they reach the key through an unexported field, or slog's JSON through any field,
// or under a misused %p or %w.
type Key struct{ wire message.Key }

// A Location is a place in a peer's memory, from [Key.At]. It is a plain value, but has no encoded
// form: send its key and its offset.
type Location struct {
	key    Key
	offset int
}

// At returns the place offset bytes into the grant.
func (k Key) At(offset int) Location { return Location{k, offset} }

func (k Key) incarnation() uint32 { return uint32(k.wire.ID >> 32) }

func (k Key) number() uint32 { return uint32(k.wire.ID) }

// KeySize is the length of a key's binary form: a version, and three little-endian words.
const KeySize = 25

const (
	keyVersion = 1
	keyLabel   = "key "
)

// String names the grant, and leaves the secret out. To pass a key on as text, use MarshalText.
func (k Key) String() string { return fmt.Sprintf(keyLabel+"%08x/%d", k.incarnation(), k.number()) }

// Format prints String, also for verbs such as %d and %#v.
func (k Key) Format(f fmt.State, verb rune) { printable.Format(f, verb, k.String()) }

// LogValue is String for package slog, which would otherwise use MarshalText.
func (k Key) LogValue() slog.Value { return slog.StringValue(k.String()) }

// String describes the place, and leaves the key's secret out.
func (l Location) String() string { return fmt.Sprintf("%v+%d", l.key, l.offset) }

// Format prints String, also for verbs such as %d and %#v.
func (l Location) Format(f fmt.State, verb rune) { printable.Format(f, verb, l.String()) }

// AppendBinary appends the key's binary form to b. It never fails.
func (k Key) AppendBinary(b []byte) ([]byte, error) {
	b = append(b, keyVersion)
	for _, word := range [...]uint64{k.wire.ID, k.wire.High, k.wire.Low} {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b, nil
}

// MarshalBinary returns the key's binary form in a new slice. It never fails.
func (k Key) MarshalBinary() ([]byte, error) { return k.AppendBinary(make([]byte, 0, KeySize)) }

// UnmarshalBinary sets the key from its binary form.
func (k *Key) UnmarshalBinary(b []byte) error {
	if len(b) > 0 && b[0] != keyVersion {
		return fmt.Errorf("%w: %w: it is of version %d, not %d", ErrKey, ErrVersion, b[0], keyVersion)
	}
	if len(b) != KeySize {
		return fmt.Errorf("%w: it has %d bytes, not %d", ErrKey, len(b), KeySize)
	}
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[1+8*i:]) }
	k.wire = message.Key{ID: word(0), High: word(1), Low: word(2)}
	return nil
}

// MarshalText returns the binary form in URL-safe base64, in a new slice. It never fails.
func (k Key) MarshalText() ([]byte, error) {
	b, err := k.MarshalBinary()
	return base64.RawURLEncoding.AppendEncode(nil, b), err
}

// UnmarshalText sets the key from its text form.
func (k *Key) UnmarshalText(text []byte) error {
	if bytes.HasPrefix(text, []byte(keyLabel)) {
		return fmt.Errorf("%w: this is what String prints, which leaves the secret out; use MarshalText", ErrKey)
	}
	b, err := base64.RawURLEncoding.Strict().AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("%w: it isn't what MarshalText makes: %w", ErrKey, err)
	}
	return k.UnmarshalBinary(b)
}
