package inet

// A Split is a large TCP packet, seen as the segments that it stands for. Their data stays where it is.
type Split struct {
	// Count is the number of segments. Each has Headers bytes of headers, and the first is the Longest.
	Count, Headers, Longest int

	packet    []byte
	transport int
	segment   int
}

// Init looks at a packet whose Offload has a Kind.
func (s *Split) Init(p *Packet, o *Offload) error {
	headers := p.tcpHeaders()
	if headers == 0 || headers == len(p.Bytes) || o.Kind != p.kind() || o.Segment == 0 ||
		!o.Partial || int(o.SumStart) != p.Transport || o.SumOffset != tcpChecksum {
		return ErrMalformed
	}
	data, segment := len(p.Bytes)-headers, int(o.Segment)
	*s = Split{(data + segment - 1) / segment, headers, headers + min(data, segment), p.Bytes, p.Transport, segment}
	return nil
}

// Segment writes the headers of segment i to the start of b, and returns where in the packet its data is.
func (s *Split) Segment(i int, b []byte) (offset, length int) {
	offset = s.Headers + i*s.segment
	length = min(s.segment, len(s.packet)-offset)
	b = b[:s.Headers]
	if copy(b, s.packet); b[0]>>4 == 4 {
		be.PutUint16(b[id4:], be.Uint16(b[id4:])+uint16(i))
	}
	setLength(b, len(b)+length)

	tcp := b[s.transport:]
	be.PutUint32(tcp[tcpSequence:], be.Uint32(tcp[tcpSequence:])+uint32(i*s.segment))
	if i > 0 {
		tcp[tcpFlags] &^= cwr
	}
	if i < s.Count-1 {
		tcp[tcpFlags] &^= fin | psh
	}
	// The field has the sum of the large packet's pseudo-header, of which only the length changes. Starting from that
	// is right even where a routing header has the final address.
	whole := uint16(len(s.packet) - s.transport)
	total := uint64(sum(tcp)) + uint64(^whole) + uint64(len(tcp)+length) + uint64(sum(s.packet[offset:][:length]))
	be.PutUint16(tcp[tcpChecksum:], ^fold(total))
	return offset, length
}
