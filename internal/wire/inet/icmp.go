package inet

const (
	icmpHeader = 8
	// maxError4 is the size that RFC 1812 gives an error. One of IPv6 has MinMTU6.
	maxError4 = 576
	errorHops = 64

	unreachable4, hostUnreachable4, fragmentationNeeded4 = 3, 1, 4
	unreachable6, addressUnreachable6, packetTooBig6     = 1, 3, 2
	echo4, echoReply4, firstInformational6               = 8, 0, 128
)

// AppendUnreachable adds the ICMP error that says that p's next hop doesn't answer, or nothing if p may get none.
func (p *Packet) AppendUnreachable(b []byte) []byte {
	if p.Source.Is4() {
		return p.appendError(b, unreachable4, hostUnreachable4, 0)
	}
	return p.appendError(b, unreachable6, addressUnreachable6, 0)
}

// AppendTooBig is likewise for a next hop that takes only mtu bytes.
func (p *Packet) AppendTooBig(b []byte, mtu int) []byte {
	if p.Source.Is4() {
		return p.appendError(b, unreachable4, fragmentationNeeded4, uint32(mtu))
	}
	return p.appendError(b, packetTooBig6, 0, uint32(mtu))
}

// appendError makes the error come from p's destination: Linux drops what arrives from an address of its own.
func (p *Packet) appendError(b []byte, kind, code uint8, detail uint32) []byte {
	if !p.answerable() {
		return b
	}
	protocol, room := uint8(ICMPv6), MinMTU6-Header6
	if p.Source.Is4() {
		protocol, room = ICMP, maxError4-Header4
	}
	start, quoted := len(b), p.Bytes[:min(len(p.Bytes), room-icmpHeader)]
	b = AppendHeader(b, p.Dest, p.Source, protocol, errorHops, icmpHeader+len(quoted))
	transport := len(b)
	b = append(be.AppendUint32(append(b, kind, code, 0, 0), detail), quoted...)
	checksum := ^sum(b[transport:])
	if protocol == ICMPv6 {
		answer := Packet{Bytes: b[start:], Source: p.Dest, Protocol: protocol, Transport: Header6}
		checksum = answer.Checksum()
	}
	be.PutUint16(b[transport+2:], checksum)
	return b
}

// answerable keeps errors from being about errors, later fragments or groups.
func (p *Packet) answerable() bool {
	const offset4, offset6 = 0x1fff, 0xfff8
	payload := p.Payload()
	switch {
	case p.Dest.IsMulticast() || p.Source.IsMulticast() || p.Source.IsUnspecified():
		return false
	case p.Source.Is4():
		return be.Uint16(p.Bytes[fragment4:])&offset4 == 0 && (p.Protocol != ICMP || len(payload) > 0 && (payload[0] == echo4 || payload[0] == echoReply4))
	case p.Fragment:
		return len(payload) >= 4 && be.Uint16(payload[2:])&offset6 == 0
	}
	return p.Protocol != ICMPv6 || len(payload) > 0 && payload[0] >= firstInformational6
}
