package message

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"
)

// words spells out little-endian words whose low bytes are given.
func words(low ...byte) (b []byte) {
	for _, first := range low {
		b = append(b, first, 0, 0, 0, 0, 0, 0, 0xf0)
	}
	return b
}

// A change here needs a new version of the handshake.
func TestBytesOfEveryControl(t *testing.T) {
	const high = 0xf0 << 56
	full := Control{Word: 9, Key: Key{high | 1, high | 2, high | 3}, Serial: high | 4, Length: high | 5, Addr: high | 6, DeviceKey: high | 7, Compare: high | 8}
	if Tagged != 0 || Data != 1 || Stream != 2 || DeviceAtomics != 0x100 || Readable != 1<<32 || Lent != 1<<33 || NextChunk != 1<<63 {
		t.Error("a constant of the wire has changed")
	}
	for i, c := range []struct {
		kind    Kind
		payload []byte
	}{
		{Ready, nil}, {Ping, nil}, {Pong, nil}, {Credit, words(5)},
		{Offer, words(4, 5, 6, 7)}, {Accept, words(5)}, {Taken, nil}, {Borrowed, nil}, {Recall, nil}, {Dropped, nil},
		{Lookup, words(1, 2, 3)}, {Found, words(1, 2, 3, 5, 6, 7)}, {Revoke, words(1, 2, 3)}, {Revoked, words(1, 2, 3)},
		{FetchAdd, words(1, 2, 3, 6)}, {CompareSwap, words(1, 2, 3, 6, 8)}, {Fetched, nil}, {Refused, nil},
		{Promote, words(5)}, {Demote, nil}, {Stay, nil}, {Switch, nil}, {Resume, nil}, {Usage, nil}, {Finish, nil},
	} {
		full.Kind = c.kind
		if got := full.Payload(new([MaxControl]byte)); int(c.kind) != 3+i || !bytes.Equal(got, c.payload) {
			t.Errorf("kind %d is %d, with the payload %x, want %x", 3+i, c.kind, got, c.payload)
		}
		for n := range MaxControl + 2 {
			var want error
			if n != len(c.payload) {
				want = ErrLength
			}
			if err := new(Control).Parse(c.kind, 0, make([]byte, n)); !errors.Is(err, want) {
				t.Errorf("kind %d with %d bytes gives %v, want %v", c.kind, n, err, want)
			}
		}
	}
	for _, kind := range []Kind{Tagged, Data, Stream, Finish + 1, OnlyReceives} {
		if err := new(Control).Parse(kind, 0, nil); !errors.Is(err, ErrKind) {
			t.Errorf("kind %d gives %v", kind, err)
		}
	}
}

func TestBytesOfAHeader(t *testing.T) {
	b := bytes.Repeat([]byte{0xaa}, HeaderSize)
	Header{Word: 0x0807060504030201, Length: 0x14131211, Kind: OnlyReceives, Receives: 0x2221}.Put(b)
	if got, want := hex.EncodeToString(b), strings.ReplaceAll("0102030405060708 11121314 ff 00 2122", " ", ""); got != want {
		t.Errorf("the header is %s, want %s", got, want)
	}
}

func FuzzControl(f *testing.F) {
	f.Add(uint8(Ping), uint64(0), []byte(nil))
	f.Add(uint8(Offer), uint64(7), words(1, 2, 3, 4))
	f.Add(uint8(Found), uint64(1), words(1, 2, 3, 4, 5, 6))
	f.Add(uint8(Credit), uint64(1), []byte{1})
	f.Fuzz(func(t *testing.T, kind uint8, word uint64, payload []byte) {
		var fresh Control
		used := Control{Key: Key{1, 1, 1}, Serial: 1, Length: 1, Addr: 1, DeviceKey: 1, Compare: 1}
		if errors.Join(fresh.Parse(Kind(kind), word, payload), used.Parse(Kind(kind), word, payload)) != nil {
			return
		}
		if fresh != used || fresh.Kind != Kind(kind) || fresh.Word != word || !bytes.Equal(fresh.Payload(new([MaxControl]byte)), payload) {
			t.Fatalf("%x is parsed as %+v, or as %+v", payload, fresh, used)
		}
	})
}

func FuzzHeader(f *testing.F) {
	f.Add(words(1))
	f.Add(words(1, 2, 3))
	f.Add(bytes.Repeat([]byte{0xff}, HeaderSize))
	f.Fuzz(func(t *testing.T, b []byte) {
		h, err := ParseHeader(b)
		if errors.Is(err, ErrLength) != (len(b) < HeaderSize) {
			t.Fatalf("%d bytes give %v", len(b), err)
		}
		if err != nil {
			return
		}
		const reserved = 13
		again := make([]byte, HeaderSize)
		h.Put(again)
		if again[reserved] = b[reserved]; !bytes.Equal(again, b[:HeaderSize]) {
			t.Fatalf("%x is parsed as %+v", b, h)
		}
	})
}
