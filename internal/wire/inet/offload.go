package inet

import "encoding/binary"

// OffloadSize is the size of an encoded [Offload].
const OffloadSize = 10

// An Offload says what is still to be done to the packet that follows it. It is virtio's header for network
// packets, as Linux's TUN has it: in the host's byte order. The zero value leaves nothing to do.
type Offload struct {
	// Partial means that the checksum at SumStart+SumOffset holds only the sum of the pseudo-header, and is to
	// cover the bytes from SumStart on.
	Partial             bool
	SumStart, SumOffset uint16
	// Kind, unless it is zero, means that the packet stands for several, each with Headers bytes of headers and up to
	// Segment of data.
	Kind             uint8
	Headers, Segment uint16
}

const (
	needsChecksum = 1
	kindTCP4      = 1
	kindTCP6      = 4
	tcpHeader     = 20
	tcpSequence   = 4
	tcpAck        = 8
	tcpDataOffset = 12
	tcpFlags      = 13
	tcpWindow     = 14
	tcpChecksum   = 16
	tcpUrgent     = 18
	fin, psh      = 0x01, 0x08
	ack, ece, cwr = 0x10, 0x40, 0x80
)

// Parse reads the first OffloadSize bytes of b.
func (o *Offload) Parse(b []byte) {
	order := binary.NativeEndian
	o.Partial, o.Kind = b[0]&needsChecksum != 0, b[1]
	o.Headers, o.Segment, o.SumStart, o.SumOffset = order.Uint16(b[2:]), order.Uint16(b[4:]), order.Uint16(b[6:]), order.Uint16(b[8:])
}

// Put writes the first OffloadSize bytes of b.
func (o *Offload) Put(b []byte) {
	if b[0], b[1] = 0, o.Kind; o.Partial {
		b[0] = needsChecksum
	}
	for i, field := range [...]uint16{o.Headers, o.Segment, o.SumStart, o.SumOffset} {
		binary.NativeEndian.PutUint16(b[2+2*i:], field)
	}
}

// Complete fills in the checksum of a packet that stands only for itself, if that is left to do.
// It refuses one that would overwrite the headers that p was read from.
func (o *Offload) Complete(p *Packet) error {
	if !o.Partial {
		return nil
	}
	packet, field := p.Bytes, int(o.SumStart)+int(o.SumOffset)
	if int(o.SumStart) < p.Transport || field+2 > len(packet) {
		return ErrMalformed
	}
	checksum := ^sum(packet[o.SumStart:])
	if checksum == 0 { // which to UDP means that there is none
		checksum = valid
	}
	be.PutUint16(packet[field:], checksum)
	return nil
}

// kind returns the Offload's for a large packet of p's family.
func (p *Packet) kind() uint8 {
	if p.Source.Is4() {
		return kindTCP4
	}
	return kindTCP6
}

// tcpHeaders returns where the data of a whole TCP segment starts, or zero for any other packet.
func (p *Packet) tcpHeaders() int {
	payload := p.Payload()
	if p.Protocol != TCP || p.Fragment || len(payload) < tcpHeader {
		return 0
	}
	if n := int(payload[tcpDataOffset]>>4) * 4; n >= tcpHeader && n <= len(payload) {
		return p.Transport + n
	}
	return 0
}
