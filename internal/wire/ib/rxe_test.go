package ib_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// captured returns the datagrams of the captures whose names match.
func captured(t testing.TB, pattern string) (all []capture.Datagram) {
	t.Helper()
	files, _ := filepath.Glob("../testdata/rxe-" + pattern + ".pcap")
	for _, file := range files {
		pcap, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		datagrams, err := capture.Datagrams(pcap)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, datagrams...)
	}
	return all
}

func parse(t *testing.T, d capture.Datagram) (p ib.Packet) {
	t.Helper()
	if err := p.Parse(d.Payload[:len(d.Payload)-ib.CRCSize]); err != nil {
		t.Fatalf("%x: %v", d.Payload, err)
	}
	return p
}

func TestLinuxPacketsEncodeAgain(t *testing.T) {
	all := captured(t, "*")
	if len(all) != 116 {
		t.Fatalf("%d packets, want 116", len(all))
	}
	for _, d := range all {
		p, r := parse(t, d), ends{d.From, d.To}.route()
		if !r.Check(d.Payload, 0) {
			t.Errorf("%v: the check fails", p.Opcode)
		}
		again := noise(p.Opcode.Size(len(p.Payload)) + ib.CRCSize)
		copy(p.Put(again, len(p.Payload)), p.Payload)
		if r.Seal(again, binary.BigEndian.Uint16(d.IP[4:])); !bytes.Equal(again, d.Payload) {
			t.Errorf("%v:\n got %x\nwant %x", p.Opcode, again, d.Payload)
		}
	}
}

// The values are tshark's.
func TestLinuxPacketsDecode(t *testing.T) {
	for _, c := range []struct {
		file           string
		index, payload int
		want           ib.Packet
	}{
		{"atomic-fadd", 0, 0, ib.Packet{Opcode: ib.FetchAdd, DestQP: 0x24, PSN: 3669965, AckRequest: true, Addr: 0x55f5c2eb7000, Key: 0x1779, Operand: 1}},
		{"atomic-cswap", 1, 0, ib.Packet{Opcode: ib.CompareSwap, DestQP: 0x25, PSN: 9609828, AckRequest: true, Addr: 0x56456ffc5040, Key: 0x1829}},
		{"atomic-cswap", 5, 0, ib.Packet{Opcode: ib.AtomicAcknowledge, DestQP: 0x16, PSN: 9609827, Syndrome: ib.NoCredits, MSN: 1, Operand: 16858326018050827572}},
		{"read-multi", 0, 0, ib.Packet{Opcode: ib.ReadRequest, DestQP: 0x23, PSN: 3241740, AckRequest: true, Addr: 0x560971244000, Key: 0x1642, Length: 2501}},
		{"read-multi", 1, 1024, ib.Packet{Opcode: ib.ReadResponseFirst, DestQP: 0x14, PSN: 3241740, Syndrome: ib.NoCredits, MSN: 1}},
		{"read-multi", 2, 1024, ib.Packet{Opcode: ib.ReadResponseMiddle, DestQP: 0x14, PSN: 3241741}},
		{"read-multi", 3, 453, ib.Packet{Opcode: ib.ReadResponseLast, DestQP: 0x14, PSN: 3241742, Syndrome: ib.NoCredits, MSN: 1}},
		{"write-multi", 0, 1024, ib.Packet{Opcode: ib.WriteFirst, DestQP: 0x22, PSN: 8325152, Addr: 0x563fbf8e7000, Key: 0x1591, Length: 2501}},
		{"write-multi", 2, 453, ib.Packet{Opcode: ib.WriteLast, DestQP: 0x22, PSN: 8325154, AckRequest: true}},
		{"write-multi", 3, 0, ib.Packet{Opcode: ib.Acknowledge, DestQP: 0x13, PSN: 8325154, Syndrome: ib.NoCredits, MSN: 1}},
		{"ud", 0, 61, ib.Packet{Opcode: ib.DatagramSend, DestQP: 0x12, PSN: 5326311, QKey: 0x11111111, SourceQP: 0x12}},
		{"udaddy-sidr", 2, 100, ib.Packet{Opcode: ib.DatagramSendImmediate, DestQP: 0x27, QKey: 0x01234567, SourceQP: 0x19, Immediate: 0x19}},
	} {
		got := parse(t, captured(t, c.file)[c.index])
		payload := len(got.Payload)
		if got.Payload, c.want.PKey = nil, ib.DefaultPKey; !reflect.DeepEqual(got, c.want) || payload != c.payload {
			t.Errorf("%s, packet %d:\n got %+v and %d bytes\nwant %+v and %d", c.file, c.index, got, payload, c.want, c.payload)
		}
	}
}

func TestGRHIsTheIPHeader(t *testing.T) {
	for _, d := range captured(t, "*") {
		want := append(make([]byte, ib.GRHSize-len(d.IP)), d.IP...)
		var g ib.GRH
		if err := g.Parse(want); err != nil || g.Source != d.From.Addr() || g.Dest != d.To.Addr() ||
			g.HopLimit != 64 || int(g.Length) != 8+len(d.Payload) {
			t.Fatalf("%x parses as %+v, %v", want, g, err)
		}
		if g.Source.Is4() { // take the identification out, and so out of the checksum
			sum := uint32(binary.BigEndian.Uint16(want[24:])) + uint32(binary.BigEndian.Uint16(want[30:]))
			binary.BigEndian.PutUint16(want[30:], uint16(sum+sum>>16))
			clear(want[24:26])
		}
		got := noise(ib.GRHSize)
		if g.Put(got); !bytes.Equal(got, want) {
			t.Errorf("\n got %x\nwant %x", got, want)
		}
	}
}
