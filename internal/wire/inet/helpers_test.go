package inet

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"
)

// plainSum is RFC 1071's definition.
func plainSum(parts ...[]byte) uint16 {
	var total uint32
	for pair := range slices.Chunk(append(slices.Concat(parts...), 0), 2) {
		if total += uint32(pair[0]) << 8; len(pair) == 2 {
			total += uint32(pair[1])
		}
		total = total>>16 + total&0xffff
	}
	return uint16(total)
}

// A flow makes TCP segments by the book.
type flow struct {
	source, dest netip.Addr
	port         uint16
}

var flows = []flow{
	{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), 1000},
	{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2"), 1000},
}

// firstSequence wraps soon.
const firstSequence = 1<<32 - 150

func (f flow) pseudoHeader(length int) []byte {
	return be.AppendUint16(slices.Concat(f.source.AsSlice(), f.dest.AsSlice(), []byte{0, TCP}), uint16(length))
}

// segment returns the one with that number, and with n bytes from an offset in the stream.
func (f flow) segment(number, offset, n int, flags uint8) []byte {
	tcp := be.AppendUint32(be.AppendUint16([]byte{0, 80}, f.port), uint32(firstSequence+int64(offset)))
	tcp = append(tcp, 0, 0, 0, 7, 8<<4, flags, 1, 0, 0, 0, 0, 0, 1, 1, 8, 10, 0, 0, 0, 1, 0, 0, 0, 2)
	for i := range n {
		tcp = append(tcp, byte((offset+i)*131>>3))
	}
	packet := append(AppendHeader(nil, f.source, f.dest, TCP, 64, len(tcp)), tcp...)
	if f.source.Is4() {
		be.PutUint16(packet[id4:], uint16(0xfffe+number))
	}
	return f.seal(packet)
}

func (f flow) transport() int {
	if f.source.Is4() {
		return Header4
	}
	return Header6
}

// seal makes a segment's checksums right.
func (f flow) seal(packet []byte) []byte {
	tcp := packet[f.transport():]
	if clear(tcp[tcpChecksum:][:2]); f.source.Is4() {
		clear(packet[checksum4:][:2])
		be.PutUint16(packet[checksum4:], ^plainSum(packet[:Header4]))
	}
	be.PutUint16(tcp[tcpChecksum:], ^plainSum(f.pseudoHeader(len(tcp)), tcp))
	return packet
}

// train returns so many consecutive segments of a size.
func (f flow) train(count, size int) (packets [][]byte) {
	for i := range count {
		packets = append(packets, f.segment(i, i*size, size, ack))
	}
	return packets
}

func parse(t *testing.T, b []byte) *Packet {
	t.Helper()
	p := new(Packet)
	if err := p.Parse(b); err != nil {
		t.Fatalf("%x: %v", b, err)
	}
	return p
}

// coalesce returns what a Coalescer makes of copies of the packets, each with its offload.
func coalesce(t *testing.T, packets ...[]byte) (emitted [][]byte) {
	c := Coalescer{Emit: func(parts [][]byte) { emitted = append(emitted, slices.Concat(parts...)) }}
	for _, packet := range packets {
		c.Add(parse(t, bytes.Clone(packet)))
	}
	c.Flush()
	return emitted
}

// split returns the segments that those stand for.
func split(t *testing.T, emitted ...[]byte) (packets [][]byte) {
	for _, b := range emitted {
		var o Offload
		var s Split
		p := parse(t, b[OffloadSize:])
		if o.Parse(b); o.Kind == 0 {
			packets = append(packets, p.Bytes)
		} else if err := s.Init(p, &o); err != nil {
			t.Fatalf("%+v: %v", o, err)
		}
		for i := range s.Count {
			headers := make([]byte, s.Headers)
			offset, n := s.Segment(i, headers)
			packets = append(packets, append(headers, p.Bytes[offset:][:n]...))
		}
	}
	return packets
}

func equal(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }
