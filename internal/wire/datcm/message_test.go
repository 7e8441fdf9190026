package datcm

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var sample = Message{
	Kind: Request, From: 0x0102030405060708, To: 0x1112131415161718, Qualifier: 45248,
	Host: [16]byte{0: 0xa0, 15: 0xaf}, Origin: [16]byte{0: 0xb0, 15: 0xbf}, Wire: "roce", Datagram: true, MaxPeerReads: 32,
	Address: Address{GID: [16]byte{0: 0xc0, 15: 0xcf}, QPN: 0x212223, PSN: 0x313233, MTU: 1024, LID: 7, UDPPort: 4791, Via: 9},
	Private: []byte("hi"),
}

// A change to these bytes needs a new Version.
func TestLayout(t *testing.T) {
	const want = "44415478 01 01 0002 0102030405060708 1112131415161718 000000000000b0c0 " +
		"a00000000000000000000000000000af c00000000000000000000000000000cf " +
		"00212223 00313233 0400 0007 12b7 0020 00000009 03 01 b00000000000000000000000000000bf 6869"
	b := sample.Append(nil)
	if got := hex.EncodeToString(b); got != strings.ReplaceAll(want, " ", "") {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, err := Parse(append(b, 0, 0)); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v and %v, want %+v", got, err, sample)
	}
}

// So does a change here.
func TestNumbersAndPrivateData(t *testing.T) {
	kinds := []Kind{Request, Wait, Reply, Ready, Reject, Refuse, Disconnect, Disconnected}
	if !slices.Equal(kinds, []Kind{1, 2, 3, 4, 5, 6, 7, 8}) || !slices.Equal(wires, []string{"", "shm", "iwarp", "roce", "infiniband"}) {
		t.Errorf("the kinds are %v, and the wires %q", kinds, wires)
	}
	for _, c := range []struct{ got, want string }{
		{DatagramMark, "DATx for datagrams \x9c\x1f\xe2\x57\xb0\x6d\x43\xd8\x8a\x35\xf1\x0e\x7b"},
		{RejectionHeader, "\x02\x00\x02\x00"},
		{string(AppendService(nil, 0x0102030405060708)), "DATx\x01\x01\x02\x03\x04\x05\x06\x07\x08"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
	if _, err := ParseService([]byte("DATx\x02")); !errors.Is(err, ErrVersion) {
		t.Errorf("the next version's answer gives %v", err)
	}
}

func TestFaults(t *testing.T) {
	for _, c := range []struct {
		at    int
		value byte
		want  error
	}{
		{0, 'd', ErrForeign}, {4, Version + 1, ErrVersion}, {5, 0, ErrMalformed}, {5, byte(Disconnected + 1), ErrMalformed},
		{6, MaxPrivate >> 8, ErrMalformed}, {84, byte(len(wires)), ErrMalformed}, {85, 2, ErrMalformed},
	} {
		b := append(sample.Append(nil), make([]byte, MaxSize)...)
		b[c.at] = c.value
		if _, err := Parse(b); !errors.Is(err, c.want) {
			t.Errorf("with %d at %d: got %v, want %v", c.value, c.at, err, c.want)
		}
	}
	whole := sample.Append(nil)
	for n := range whole {
		if _, err := Parse(whole[:n]); err == nil {
			t.Errorf("the first %d bytes passed", n)
		}
	}
}

func TestPrivateDataMayBePadded(t *testing.T) {
	padded := func(b []byte) []byte { return append(b, make([]byte, 56-len(b))...) }
	if !HasDatagramMark(padded([]byte(DatagramMark))) || HasDatagramMark([]byte(DatagramMark+"x")) || HasDatagramMark(padded(nil)) {
		t.Error("the mark is mistaken")
	}
	if listener, err := ParseService(padded(AppendService(nil, 1<<56))); listener != 1<<56 || err != nil {
		t.Errorf("got the listener %#x and %v", listener, err)
	}
	if _, err := ParseService(padded(nil)); !errors.Is(err, ErrForeign) {
		t.Errorf("got %v for zeros, want ErrForeign", err)
	}
	if private, ok := ParseRejection([]byte(RejectionHeader + "no")); !ok || string(private) != "no" {
		t.Errorf("got the rejection %q and %v", private, ok)
	}
	if _, ok := ParseRejection(padded(nil)); ok {
		t.Error("zeros passed for a program's rejection")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample.Append(nil))
	f.Add(AppendService(nil, 1))
	f.Add([]byte(RejectionHeader))
	f.Add([]byte(DatagramMark))
	f.Fuzz(func(t *testing.T, b []byte) {
		if m, err := Parse(b); err == nil {
			if size, _ := Size(b[:PrefixSize]); size > MaxSize || !bytes.Equal(m.Append(nil), b[:size]) {
				t.Errorf("%x became %+v", b, m)
			}
		}
		if listener, err := ParseService(b); err == nil && !bytes.HasPrefix(b, AppendService(nil, listener)) {
			t.Errorf("%x became the listener %#x", b, listener)
		}
		if private, ok := ParseRejection(b); ok && !bytes.Equal(private, b[len(RejectionHeader):]) {
			t.Errorf("%x became the rejection %x", b, private)
		}
		if HasDatagramMark(b) && !bytes.HasPrefix(b, []byte(DatagramMark)) {
			t.Errorf("%x passed for the mark", b)
		}
	})
}
