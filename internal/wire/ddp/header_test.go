package ddp

import (
	"bytes"
	"errors"
	"testing"
)

const (
	tagged   = "\x81\x40" + "\x01\x02\x03\x04" + "\x11\x12\x13\x14\x15\x16\x17\x18"
	untagged = "\x41\x44" + "\x01\x02\x03\x04" + "\x11\x12\x13\x14" + "\x21\x22\x23\x24" + "\x31\x32\x33\x34"
)

var headers = map[string]Header{
	tagged:   {Tagged: true, Control: 0x40, STag: 0x01020304, Offset: 0x1112131415161718},
	untagged: {Last: true, Control: 0x44, STag: 0x01020304, Queue: 0x11121314, MSN: 0x21222324, Offset: 0x31323334},
}

// stale shows whether Parse leaves anything behind from an earlier header.
var stale = Header{Tagged: true, Last: true, Control: 9, STag: 9, Offset: 9, Queue: 9, MSN: 9}

func TestHeader(t *testing.T) {
	for wire, want := range headers {
		got := stale
		if err := got.Parse([]byte(wire + "payload")); err != nil || got != want {
			t.Errorf("%x parses as %+v, %v; want %+v", wire, got, err, want)
		}
		b := make([]byte, len(wire))
		if n := want.Put(b); string(b) != wire || n != len(wire) || want.Size() != n {
			t.Errorf("%+v encodes as %x (%d bytes), want %x", want, b, n, wire)
		}
	}
}

func TestErrors(t *testing.T) {
	for wire, want := range headers {
		for size := range len(wire) {
			got := stale
			if err := got.Parse([]byte(wire[:size])); !errors.Is(err, ErrShort) || got != stale {
				t.Errorf("%x parses as %+v, %v", wire[:size], got, err)
			}
		}
		for _, badVersion := range []byte{0, 2, 3} {
			b, got := []byte(wire), stale
			b[0] = b[0]&^3 | badVersion
			if err := got.Parse(b); !errors.Is(err, ErrVersion) || got != want {
				t.Errorf("%x parses as %+v, %v", b, got, err)
			}
		}
	}
}

func TestNoAllocation(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		var b [UntaggedSize]byte
		h := Header{MSN: 1}
		if err := h.Parse(b[:h.Put(b[:])]); err != nil {
			t.Error(err)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add([]byte(tagged))
	f.Add([]byte(untagged))
	f.Add([]byte("\xfd" + tagged[1:]))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Header
		if h.Parse(b) != nil {
			return
		}
		const reserved = 0x3C
		want := bytes.Clone(b[:h.Size()])
		want[0] &^= reserved
		got := make([]byte, UntaggedSize)
		if got = got[:h.Put(got)]; !bytes.Equal(got, want) {
			t.Fatalf("%x became %x", want, got)
		}
	})
}
