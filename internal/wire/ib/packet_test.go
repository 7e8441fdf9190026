package ib_test

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

// extensions are the headers after the base one, as the specification lists them, of a packet with
// the fields of sample.
var extensions = func() map[ib.Opcode]string {
	const (
		reth, atomicETH = "addressekey.len.", "addressekey.operand.compare."
		aeth, deth, imm = "\x61msn", "qkey\x00src", "imm."
	)
	return map[ib.Opcode]string{
		0x00: "", 0x01: "", 0x02: "", 0x03: imm, 0x04: "", 0x05: imm,
		0x06: reth, 0x07: "", 0x08: "", 0x09: imm, 0x0a: reth, 0x0b: reth + imm,
		0x0c: reth, 0x0d: aeth, 0x0e: "", 0x0f: aeth, 0x10: aeth, 0x11: aeth, 0x12: aeth + "operand.",
		0x13: atomicETH, 0x14: atomicETH, 0x16: imm, 0x17: imm,
		0x64: deth, 0x65: deth + imm, 0x81: string(make([]byte, 16)), 0xc0: reth, 0xc1: reth,
	}
}()

func number(s string) (n uint64) {
	for _, c := range []byte(s) {
		n = n<<8 | uint64(c)
	}
	return n
}

func sample(o ib.Opcode) ib.Packet {
	word := func(s string) uint32 { return uint32(number(s)) }
	return ib.Packet{
		Opcode: o, Solicited: true, AckRequest: true, PKey: uint16(word("pk")), DestQP: word("!dst"), PSN: word("!psn"),
		Syndrome: ib.InvalidRequest, MSN: word("!msn"), Addr: number("addresse"), Key: word("key."), Length: word("len."),
		Operand: number("operand."), Compare: number("compare."), Immediate: word("imm."), QKey: word("qkey"), SourceQP: word("!src"),
	}
}

func encode(p *ib.Packet, payload []byte) []byte {
	b := noise(p.Opcode.Size(len(payload)))
	copy(p.Put(b, len(payload)), payload)
	return b
}

func TestLayouts(t *testing.T) {
	for i := range 256 {
		o := ib.Opcode(i)
		extension, known := extensions[o]
		if o.Known() != known {
			t.Errorf("%v: Known is %v", o, !known)
		}
		if !known {
			continue
		}
		p, want := sample(o), string([]byte{byte(o)})+"\x80pk\x00dst\x80psn"+extension
		if o == ib.Congestion {
			want = strings.Replace(want, "\x00", "\x40", 1)
		}
		var again ib.Packet
		if got := encode(&p, nil); string(got) != want {
			t.Errorf("%v:\n got %q\nwant %q", o, got, want)
		} else if err := again.Parse(got); err != nil || !bytes.Equal(encode(&again, nil), got) {
			t.Errorf("%v parses as %+v, %v", o, again, err)
		}
	}
}

func TestPadding(t *testing.T) {
	for n := range 9 {
		p, pad := sample(ib.SendOnly), (4-n%4)%4
		b := encode(&p, noise(n))
		if int(b[1]>>4&3) != pad || !bytes.Equal(b[ib.BaseSize:], append(noise(n), make([]byte, pad)...)) {
			t.Errorf("%d bytes give %x", n, b)
		}
		if err := p.Parse(b); err != nil || !bytes.Equal(p.Payload, noise(n)) {
			t.Errorf("%d bytes come back as %x, %v", n, p.Payload, err)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	packet := func(o ib.Opcode, flags byte, n int) []byte {
		return append([]byte{byte(o), flags}, make([]byte, n-2)...)
	}
	for name, c := range map[string]struct {
		b    []byte
		want error
	}{
		"nothing":                {nil, ib.ErrLength},
		"half a header":          {packet(ib.SendOnly, 0, 8), ib.ErrLength},
		"part of a word":         {packet(ib.SendOnly, 0, 13), ib.ErrLength},
		"padding alone":          {packet(ib.SendOnly, 0x10, 12), ib.ErrLength},
		"a write without target": {packet(ib.WriteOnly, 0, 24), ib.ErrLength},
		"an ACK with a payload":  {packet(ib.Acknowledge, 0, 20), ib.ErrLength},
		"version 1":              {packet(ib.SendOnly, 1, 12), ib.ErrVersion},
		"a reserved opcode":      {packet(0x15, 0, 12), ib.ErrOpcode},
	} {
		if err := new(ib.Packet).Parse(c.b); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// The specification's names tell the traits.
func TestTraits(t *testing.T) {
	for o := range extensions {
		if o >= ib.Congestion {
			continue
		}
		says := func(s string) bool { return strings.Contains(o.String(), s) }
		got := [...]bool{o.First(), o.Last(), o.Sends(), o.Writes(), o.Responds(), o.Acknowledges(), o.Datagram(), o.Reliable(), o.HasImmediate(), o.Invalidates()}
		want := [...]bool{
			!says("Middle") && !says("Last"), !says("Middle") && !says("First"), says("SEND"), says("WRITE"),
			says("Response") || says("Acknowledge"), strings.Contains(extensions[o], "msn"), says("UD"), !says("UD"), says("Immediate"), says("Invalidate"),
		}
		if got != want {
			t.Errorf("%v: got %v, want %v", o, got, want)
		}
	}
}

func TestPart(t *testing.T) {
	for only, want := range map[ib.Opcode][3]ib.Opcode{
		0x04: {0x00, 0x01, 0x02}, 0x05: {0x00, 0x01, 0x03}, 0x17: {0x00, 0x01, 0x16},
		0x0a: {0x06, 0x07, 0x08}, 0x0b: {0x06, 0x07, 0x09}, 0x10: {0x0d, 0x0e, 0x0f},
	} {
		got := [3]ib.Opcode{only.Part(true, false), only.Part(false, false), only.Part(false, true)}
		if got != want || only.Part(true, true) != only {
			t.Errorf("%v: got %v, want %v", only, got, want)
		}
	}
}

// A change here needs a new version of cm.Mark.
func TestNumbersOfDartersOwnOpcodes(t *testing.T) {
	if ib.PatternWrite != 0xc0 || ib.PatternRead != 0xc1 {
		t.Errorf("they are %#x and %#x", byte(ib.PatternWrite), byte(ib.PatternRead))
	}
}

func FuzzPacket(f *testing.F) {
	for o := range extensions {
		p := sample(o)
		f.Add(encode(&p, nil))
		f.Add(encode(&p, noise(5)))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var p, again ib.Packet
		if p.Parse(b) != nil {
			return
		}
		encoded := encode(&p, p.Payload)
		if err := again.Parse(encoded); err != nil || len(encoded) != len(b) || ib.DestQP(b) != p.DestQP || !reflect.DeepEqual(again, p) {
			t.Fatalf("%+v became %+v, %v", p, again, err)
		}
	})
}
