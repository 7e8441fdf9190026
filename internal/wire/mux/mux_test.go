package mux

import (
	"bytes"
	"encoding/hex"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

func unhex(t testing.TB, spaced string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(spaced, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// The vectors follow the package's comment.
const (
	headerVector     = "01 06 0000 8102030405060708 0000112233445566"
	termsVector      = "0400 10 20 6869"
	partingVector    = "62 abcdef"
	invitationVector = "44525445 01 8102030405060708 00000000000000000000ffff7f000001 1234 00000000000000000000000000000001 5678"
)

func expectVector[T any](t *testing.T, vector string, value T, encoded []byte, parse func([]byte) (T, error)) {
	t.Helper()
	want := unhex(t, vector)
	if !bytes.Equal(encoded, want) {
		t.Errorf("%+v is encoded as %x, want %x", value, encoded, want)
	}
	if got, err := parse(want); err != nil || !reflect.DeepEqual(got, value) {
		t.Errorf("%x is decoded as %+v, %v; want %+v", want, got, err, value)
	}
}

func TestVectors(t *testing.T) {
	const id = ByAddress | 0x0102030405060708
	header, b := Header{Leave, id, OutOfBand(0x112233, 0x445566)}, bytes.Repeat([]byte{0xff}, HeaderSize)
	header.Put(b)
	expectVector(t, headerVector, header, b, ParseHeader)
	if header.From.PSN() != 0x445566 || header.Answer(Gone) != (Header{Gone, header.From, id}) {
		t.Errorf("the PSN is %#x, and the answer %+v", header.From.PSN(), header.Answer(Gone))
	}

	terms := Terms{MTU: 1024, MaxReads: 16, MaxPeerReads: 32, Private: []byte("hi")}
	expectVector(t, termsVector, terms, terms.Append(nil), ParseTerms)

	parting := cm.Parting{Known: true, Refusal: ib.AccessError, Expected: 0xabcdef}
	expectVector(t, partingVector, parting, AppendParting(nil, parting), func(b []byte) (cm.Parting, error) { return PartingIn(b), nil })

	invitation := Invitation{id, netip.MustParseAddrPort("127.0.0.1:4660"), netip.MustParseAddrPort("[::1]:22136")}
	expectVector(t, invitationVector, invitation, invitation.Append(nil), ParseInvitation)
	if got, err := ParseInvitation(append(invitation.Append(nil), 0, 0, 0)); got != invitation {
		t.Errorf("with padding it is %+v, %v", got, err)
	}
}

// A change here needs a new version.
func TestNumbersOfKinds(t *testing.T) {
	if kinds := []Kind{Packet, Request, Accept, Reject, Ping, Pong, Leave, Gone}; !slices.Equal(kinds, []Kind{0, 1, 2, 3, 4, 5, 6, 7}) {
		t.Errorf("the kinds are %v", kinds)
	}
}

func errorOf[T any](parse func([]byte) (T, error)) func([]byte) error {
	return func(b []byte) error {
		_, err := parse(b)
		return err
	}
}

func TestBadInput(t *testing.T) {
	header, terms, invitation := errorOf(ParseHeader), errorOf(ParseTerms), errorOf(ParseInvitation)
	for _, c := range []struct {
		parse func([]byte) error
		input string
		want  error
	}{
		{header, "", ErrLength},
		{header, strings.TrimSuffix(headerVector, "66"), ErrLength},
		{header, "02" + headerVector[2:], ErrVersion},
		{header, "01 08" + headerVector[5:], ErrField},
		{terms, "0400 10", ErrLength},
		{terms, "0100 0000" + strings.Repeat("00", MaxPrivateData), nil},
		{terms, "0100 0000" + strings.Repeat("00", MaxPrivateData+1), ErrLength},
		{terms, "00ff 0000", ErrField},
		{terms, "1000 0000", nil},
		{terms, "1001 0000", ErrField},
		{invitation, "", ErrVersion},
		{invitation, "44525445 02" + invitationVector[11:], ErrVersion},
		{invitation, strings.TrimSuffix(invitationVector, "78"), ErrLength},
	} {
		if err := c.parse(unhex(t, c.input)); !errors.Is(err, c.want) {
			t.Errorf("%q gives %v, want %v", c.input, err, c.want)
		}
	}
	for _, b := range [][]byte{AppendParting(nil, cm.Parting{Expected: 1}), make([]byte, PartingSize-1), make([]byte, PartingSize+1)} {
		if p := PartingIn(b); p != (cm.Parting{}) {
			t.Errorf("%x is the parting %+v", b, p)
		}
	}
}

func TestEverythingFitsItsMTU(t *testing.T) {
	for mtu := ib.MinMTU; mtu <= ib.MaxMTU; mtu++ {
		if n := Payload(mtu); n%8 != 0 || HeaderSize+ib.WriteOnlyImmediate.Size(n) > mtu || HeaderSize+ib.WriteOnlyImmediate.Size(n+8) <= mtu {
			t.Fatalf("a datagram of %d bytes has a payload of %d", mtu, n)
		}
	}
	if n := HeaderSize + len(Terms{Private: make([]byte, MaxPrivateData)}.Append(nil)); n > ib.MinMTU {
		t.Errorf("a request has up to %d bytes", n)
	}
}

// FuzzParse checks that whatever is accepted encodes to the same bytes.
func FuzzParse(f *testing.F) {
	for _, vector := range []string{headerVector, termsVector, partingVector, invitationVector} {
		f.Add(unhex(f, vector))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if h, err := ParseHeader(b); err == nil {
			var again [HeaderSize]byte
			if h.Put(again[:]); !bytes.Equal(again[:2], b[:2]) || !bytes.Equal(again[4:], b[4:HeaderSize]) {
				t.Errorf("the header %+v", h)
			}
		}
		if terms, err := ParseTerms(b); err == nil && (!bytes.Equal(terms.Append(nil), b) || Payload(terms.MTU) <= 0) {
			t.Errorf("the terms %+v", terms)
		}
		if p := PartingIn(b); p.Known && !bytes.Equal(AppendParting(nil, p), b) {
			t.Errorf("the parting %+v", p)
		}
		if v, err := ParseInvitation(b); err == nil && !bytes.HasPrefix(b, v.Append(nil)) {
			t.Errorf("the invitation %+v", v)
		}
	})
}
