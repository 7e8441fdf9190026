package roster

import (
	"bytes"
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"testing"
)

var sample = Invitation{Job: 7, Secret: []byte{0xaa, 0xbb}, Card: Card{
	Network: 9, ControlPort: 0x1234, DataPort: 0x5678,
	Addresses: [MaxAddresses]netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")},
}}

func TestInvitation(t *testing.T) {
	const want = "01" + "0000000000000007" + "02aabb" + "0000000000000009" + "1234" + "5678" + "02" +
		"04c0000201" + "1020010db8000000000000000000000001"
	b := sample.Append(nil)
	if got := hex.EncodeToString(b); got != want {
		t.Fatalf("it is written as %s", got)
	}
	if v, err := ParseInvitation(b); err != nil || v.Job != 7 || v.Card != sample.Card || !bytes.Equal(v.Secret, sample.Secret) {
		t.Fatalf("it is read as %+v, with the error %v", v, err)
	}
	for n := range b {
		if _, err := ParseInvitation(b[:n]); !errors.Is(err, ErrMalformed) {
			t.Errorf("its first %d bytes give %v", n, err)
		}
	}
	b[0]++
	if _, err := ParseInvitation(b); !errors.Is(err, ErrVersion) {
		t.Errorf("the next version gives %v", err)
	}
}

func TestHeader(t *testing.T) {
	enrolment := Enrolment{Size: 4, Patience: 1000}
	b := Frame{Kind: Enrol, Rank: 3, Number: enrolment.Number(), Body: []byte{0xff}}.Append(nil)
	if got := hex.EncodeToString(b); got != "0102"+"00000003"+"00000004000003e8"+"00000001ff" {
		t.Fatalf("it is written as %s", got)
	}
	if f, n, err := ParseHeader((*[HeaderSize]byte)(b), 4); err != nil || n != 1 || f.Rank != 3 || f.Enrolment() != enrolment {
		t.Fatalf("it is read as %+v and %d bytes, with the error %v", f, n, err)
	}
	b[0]++
	if _, _, err := ParseHeader((*[HeaderSize]byte)(b), 4); !errors.Is(err, ErrVersion) {
		t.Errorf("the next version gives %v", err)
	}
	for _, bad := range []Frame{
		{}, {Kind: endOfKinds}, {Kind: Call, Rank: MaxRanks},
		{Kind: Failure, Body: make([]byte, MaxBody+1)}, {Kind: Cards, Body: make([]byte, 4*MaxCard+1)},
	} {
		if _, _, err := ParseHeader((*[HeaderSize]byte)(bad.Append(nil)), 4); !errors.Is(err, ErrMalformed) {
			t.Errorf("kind %d of rank %d with %d bytes gives %v", bad.Kind, bad.Rank, len(bad.Body), err)
		}
	}
}

// A change here needs a new Version.
func TestNumbersOfKinds(t *testing.T) {
	kinds := []Kind{Hello, Enrol, Place, Attach, Call, Crossed, Dialed, Done, Cards, Arrive, Leave, Release, Refusal, Failure}
	if !slices.Equal(kinds, []Kind{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14}) {
		t.Errorf("the kinds are %v", kinds)
	}
}

func FuzzRoster(f *testing.F) {
	f.Add(sample.Append(nil))
	f.Add(Frame{Kind: Place, Rank: 1, Body: sample.Card.Append(nil)}.Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if v, err := ParseInvitation(b); err == nil && !bytes.Equal(v.Append(nil), b) {
			t.Fatalf("the invitation %x is written back as %x", b, v.Append(nil))
		}
		if len(b) < HeaderSize {
			return
		}
		if frame, n, err := ParseHeader((*[HeaderSize]byte)(b), 2); err == nil && n <= len(b)-HeaderSize {
			if frame.Body = b[HeaderSize:][:n]; !bytes.HasPrefix(b, frame.Append(nil)) {
				t.Fatalf("the frame %x is written back as %x", b, frame.Append(nil))
			}
		}
	})
}
