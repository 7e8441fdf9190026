package shape

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/big"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

var noon = time.Date(2024, 2, 29, 12, 0, 0, 5, time.UTC)

func TestStandardTypesMarshalThemselves(t *testing.T) {
	huge := new(big.Int).Lsh(big.NewInt(-3), 1000)
	survives(t, struct {
		Times  []time.Time
		Routes map[netip.Prefix]netip.AddrPort
		URL    *url.URL
		Nil    *time.Time
	}{
		Times:  []time.Time{noon, {}},
		Routes: map[netip.Prefix]netip.AddrPort{netip.MustParsePrefix("10.0.0.0/8"): netip.MustParseAddrPort("[::1]:7")},
		URL:    &url.URL{Scheme: "shm", Host: "host:7471"},
	})
	// Its methods want a pointer, and reuse the memory that they find.
	got := roundTrip(t, map[int]big.Int{1: *huge, 2: *big.NewInt(2), 3: *huge})
	if a, b, c := got[1], got[2], got[3]; a.Cmp(huge) != 0 || b.Int64() != 2 || c.Cmp(huge) != 0 {
		t.Errorf("got %v, %v and %v", &a, &b, &c)
	}
}

// A note keeps the slice that it is given, though it mustn't.
type note struct{ text []byte }

var errNote = errors.New("bad\nnote")

func (n *note) MarshalBinary() ([]byte, error) {
	if n.text == nil {
		return nil, errNote
	}
	return n.text, nil
}

func (n *note) UnmarshalBinary(b []byte) error {
	if n.text = b; len(b) == 0 {
		return errNote
	}
	return nil
}

// A stamp has a pair of its own, and is promoted an AppendBinary that knows nothing of n.
type stamp struct {
	time.Time
	n byte
}

func (s stamp) MarshalBinary() ([]byte, error) { return s.AppendBinary([]byte{s.n}) }

func (s *stamp) UnmarshalBinary(b []byte) error {
	s.n = b[0]
	return s.Time.UnmarshalBinary(b[1:])
}

// A Tiny's methods are small enough to be all of the wrappers that promote them.
type Tiny struct{}

func (Tiny) MarshalText() ([]byte, error) { return nil, nil }
func (Tiny) UnmarshalText([]byte) error   { return nil }

type withTiny struct {
	Tiny
	N int
}

// A lenient overrides only half of a pair.
type lenient struct {
	time.Time
	N int
}

func (*lenient) UnmarshalBinary([]byte) error { return nil }

type generic[T any] struct {
	time.Time
	Value T
}

type genericStamp[T any] struct {
	time.Time
	n byte
}

func (s genericStamp[T]) MarshalBinary() ([]byte, error) { return stamp(s).MarshalBinary() }

func (s *genericStamp[T]) UnmarshalBinary(b []byte) error { return (*stamp)(s).UnmarshalBinary(b) }

func TestPromotedMethodsLoseNoField(t *testing.T) {
	type named struct {
		time.Time
		N int
	}
	type nested struct {
		named
		M int
	}
	survives(t, struct {
		time.Time
		N int
	}{noon, 1})
	survives(t, named{noon, 1})
	survives(t, nested{named{noon, 1}, 2})
	survives(t, struct{ *big.Int }{})
	survives(t, withTiny{N: 1})
	survives(t, lenient{noon, 1})
	survives(t, generic[string]{noon, "v"})
	survives(t, stamp{noon, 1})
	survives(t, genericStamp[int]{noon, 1})

	type hiding struct {
		time.Time
		n int
	}
	fails(t, refusal(&hiding{noon, 1}), ErrUnsendable, "at .n:", "unexported")
}

func TestUnmarshalersGetTheirOwnBytes(t *testing.T) {
	first := roundTrip(t, note{[]byte("first")})
	if roundTrip(t, note{[]byte("other")}); string(first.text) != "first" {
		t.Errorf("the note has become %q", first.text)
	}
}

func TestMarshalingErrorsAreWrapped(t *testing.T) {
	err := refusal(&map[string][]note{"k": {{[]byte("a")}, {}}})
	fails(t, err, ErrUnsendable, `at ["k"][1]:`, "shape.note")
	rig.Is(t, err, errNote)

	err = rejection[[]note](pack(t, []note{{[]byte{}}}))
	fails(t, err, ErrType, "at [0]:", `"bad\nnote"`)
	rig.Is(t, err, errNote)
}

type prose string

func (p prose) MarshalText() ([]byte, error) { return []byte(p), nil }

func (p *prose) UnmarshalText(text []byte) error {
	*p = prose(text)
	return nil
}

func TestTextIsBounded(t *testing.T) {
	longest := prose(strings.Repeat("7", MaxText))
	survives(t, longest)
	fails(t, refusal(new(longest+"7")), errLimit, "text form", "use a binary form")
	fails(t, rejection[slog.Level](forge[slog.Level](t, 0, count(MaxText+1), bytes.Repeat([]byte("7"), MaxText+1))), errLimit, "text form")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	typ, err := Of(reflect.TypeFor[[]prose]())
	rig.Check(t, err)
	p := pack(t, []prose{longest, longest})
	fails(t, typ.Decode(ctx, p, len(p.head), reflect.ValueOf(new([]prose)), roomy), context.Canceled, "at [1]:")
}

func TestABigFloatKeepsItsPrecision(t *testing.T) {
	tenth := big.NewFloat(0.1)
	if got := roundTrip(t, tenth); got.Cmp(tenth) != 0 || got.Prec() != tenth.Prec() {
		t.Errorf("got %v with a precision of %d", got, got.Prec())
	}
}
