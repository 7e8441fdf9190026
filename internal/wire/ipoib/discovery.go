package ipoib

import (
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/inet"
)

const (
	solicitation, advertisement = 135, 136
	// onLink is the hop limit that shows that no router has passed a message on.
	onLink = 255

	discoveryCode, discoveryChecksum, discoveryFlags, discoverySubject, discoverySize = 1, 2, 4, 8, 24
	router, solicited, override                                                       = 0x80, 0x40, 0x20

	// An option for a link-layer address has its type, its length in units, and two bytes of padding before that.
	sourceOption, targetOption = 1, 2
	optionUnit, optionSize     = 8, 4 + linkAddrSize
)

// solicitedNode returns the group that questions about addr go to.
func solicitedNode(addr netip.Addr) netip.Addr {
	a := addr.As16()
	return netip.AddrFrom16([16]byte{0xff, 0x02, 11: 1, 0xff, a[13], a[14], a[15]})
}

func (m *Message) appendDiscovery(b []byte) []byte {
	var flags uint8
	if !m.Weak {
		flags = override
	}
	if m.Router {
		flags |= router
	}
	kind, option, subject, dest := uint8(advertisement), uint8(targetOption), m.Sender, m.Target
	switch m.Kind {
	case Question:
		if kind, option, subject, flags = solicitation, sourceOption, m.Target, 0; m.To == (LinkAddr{}) {
			dest = solicitedNode(m.Target)
		}
	case Answer:
		flags |= solicited
	case Announcement:
		dest = netip.IPv6LinkLocalAllNodes()
	}
	icmp := append([]byte{kind, 0, 0, 0, flags, 0, 0, 0}, subject.AsSlice()...)
	if m.From != (LinkAddr{}) && !m.Sender.IsUnspecified() {
		icmp = m.From.append(append(icmp, option, optionSize/optionUnit, 0, 0))
	}
	start := len(b)
	b = append(inet.AppendHeader(b, m.Sender, dest, inet.ICMPv6, onLink, len(icmp)), icmp...)
	p := inet.Packet{Bytes: b[start:], Source: m.Sender, Protocol: inet.ICMPv6, Transport: inet.Header6}
	be.PutUint16(p.Payload()[discoveryChecksum:], p.Checksum())
	return b
}

// IsDiscovery reports whether a packet is a neighbour solicitation or advertisement.
func IsDiscovery(p *inet.Packet) bool {
	icmp := p.Payload()
	return p.Protocol == inet.ICMPv6 && p.Source.Is6() && len(icmp) > 0 && (icmp[0] == solicitation || icmp[0] == advertisement)
}

// ParseDiscovery reads such a packet, which was parsed from a frame's body. It makes the checks of RFC 4861, 7.1.
func (m *Message) ParseDiscovery(p *inet.Packet, body []byte) (err error) {
	icmp := p.Payload()
	if len(icmp) < discoverySize || icmp[discoveryCode] != 0 || p.HopLimit() != onLink || p.Checksum() != 0 {
		return ErrMalformed
	}
	subject, flags, option := netip.AddrFrom16([16]byte(icmp[discoverySubject:])), icmp[discoveryFlags], uint8(targetOption)
	switch {
	case icmp[0] == solicitation:
		*m, option = Message{Kind: Question, Sender: p.Source, Target: subject}, sourceOption
	case flags&solicited != 0:
		*m = Message{Kind: Answer, Sender: subject, Target: p.Dest, Weak: flags&override == 0, Router: flags&router != 0}
	default:
		*m = Message{Kind: Announcement, Sender: subject, Weak: flags&override == 0, Router: flags&router != 0}
	}
	if m.From, err = findLinkAddr(icmp[discoverySize:], option); err != nil {
		return err
	}
	if m.Kind == Question && m.Sender.IsUnspecified() && (m.From != LinkAddr{} || p.Dest != solicitedNode(subject)) {
		return ErrMalformed
	}
	return m.finish(body[len(p.Bytes):])
}

// findLinkAddr returns the address in the option of that type, or zero if there is none.
func findLinkAddr(options []byte, wanted uint8) (addr LinkAddr, _ error) {
	for len(options) > 0 {
		if len(options) < optionUnit || options[1] == 0 || int(options[1])*optionUnit > len(options) {
			return addr, ErrMalformed
		}
		size := int(options[1]) * optionUnit
		if options[0] == wanted {
			if size != optionSize {
				return addr, ErrForeign
			}
			if addr = parseLinkAddr(options[optionSize-linkAddrSize:]); !addr.unicast() {
				return addr, ErrMalformed
			}
		}
		options = options[size:]
	}
	return addr, nil
}
