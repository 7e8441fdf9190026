package ipoib

import (
	"net/netip"

	"github.com/darter-rdma/darter/internal/wire/inet"
)

// A Kind says what a [Message] is for.
type Kind uint8

const (
	// Question asks who has the Target: an ARP request, or a neighbour solicitation.
	Question Kind = iota + 1
	// Answer tells the Target who has the Sender: an ARP reply, or a solicited advertisement.
	Answer
	// Announcement tells everybody that: a gratuitous ARP packet, or an unsolicited advertisement.
	Announcement
)

// MaxMessage is the size of the longest frame that [Message.Append] makes. It fits any datagram.
const MaxMessage = HeaderSize + inet.Header6 + discoverySize + optionSize + traitsHeader + 4*MaxQueues

// A Message is one of ARP or, if its addresses are of IPv6, of neighbour discovery. It is a plain value.
type Message struct {
	Kind Kind
	// Sender is the address that From and Traits are of. That of a Question may be unspecified.
	Sender netip.Addr
	// Target is not set in an Announcement.
	Target netip.Addr
	// From may be zero in IPv6.
	From   LinkAddr
	Traits Traits
	// To is the Target's, if that is known. Parsing leaves it zero.
	To LinkAddr
	// Weak means that From is not to replace an address that is known: IPv6's Override flag is clear.
	Weak bool
	// Router means that the Sender forwards packets. Only the advertisements of IPv6 carry it.
	Router bool
}

// Unicast reports whether the message goes only to its Target. The answer to one that has no address goes to all.
func (m *Message) Unicast() bool { return m.To != LinkAddr{} && !m.Target.IsUnspecified() }

// Append adds the message's frame to b.
func (m *Message) Append(b []byte) []byte {
	if m.Sender.Is4() {
		b = m.appendARP(be.AppendUint32(b, uint32(ARP)<<16))
	} else {
		b = m.appendDiscovery(be.AppendUint32(b, uint32(IPv6)<<16))
	}
	return m.Traits.append(b)
}

// finish checks what both protocols have in common, and reads what follows their packet.
func (m *Message) finish(rest []byte) error {
	if m.Sender.IsMulticast() || m.Target.IsMulticast() || m.Sender.Is4In6() || m.Target.Is4In6() ||
		m.Sender.IsUnspecified() && m.Kind != Question {
		return ErrMalformed
	}
	return m.Traits.parse(rest)
}
