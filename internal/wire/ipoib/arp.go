package ipoib

import "net/netip"

const (
	// arpPreamble is InfiniBand's hardware type, IPv4's protocol type, and the sizes of their addresses.
	arpPreamble = "\x00\x20\x08\x00\x14\x04"

	arpOperation  = len(arpPreamble)
	arpSenderLink = arpOperation + 2
	arpSender     = arpSenderLink + linkAddrSize
	arpTarget     = arpSender + 4 + linkAddrSize
	arpSize       = arpTarget + 4

	arpRequest, arpReply = 1, 2
)

func (m *Message) appendARP(b []byte) []byte {
	operation, target := uint16(arpRequest), m.Target
	switch m.Kind {
	case Answer:
		operation = arpReply
	case Announcement:
		target = m.Sender
	}
	b = be.AppendUint16(append(b, arpPreamble...), operation)
	b = append(m.From.append(b), m.Sender.AsSlice()...)
	return append(m.To.append(b), target.AsSlice()...)
}

// ParseARP reads the body of a frame of that type.
func (m *Message) ParseARP(body []byte) error {
	switch {
	case len(body) >= len(arpPreamble) && string(body[:len(arpPreamble)]) != arpPreamble:
		return ErrForeign
	case len(body) < arpSize:
		return ErrMalformed
	}
	*m = Message{
		Kind: Question, From: parseLinkAddr(body[arpSenderLink:]),
		Sender: netip.AddrFrom4([4]byte(body[arpSender:])), Target: netip.AddrFrom4([4]byte(body[arpTarget:])),
	}
	switch operation := be.Uint16(body[arpOperation:]); {
	case operation != arpRequest && operation != arpReply:
		return ErrForeign
	case !m.From.unicast():
		return ErrMalformed
	case m.Sender == m.Target:
		m.Kind, m.Target = Announcement, netip.Addr{}
	case operation == arpReply:
		m.Kind = Answer
	}
	return m.finish(body[arpSize:])
}
