package mux

import (
	"bytes"
	"encoding/binary"
	"net/netip"
)

// Inquiry is the private data with which a client looks for a listener.
const Inquiry = "DRTE" + string(rune(version))

// IsInquiry reports whether private data, which an adapter may have padded, starts with one.
func IsInquiry(b []byte) bool { return bytes.HasPrefix(b, []byte(Inquiry)) }

// An Invitation is a listener's answer to an inquiry.
type Invitation struct {
	ID ID
	// Client and Listener are the ends as the listener sees them, without zones.
	Client, Listener netip.AddrPort
}

const addressSize = 18

// Append appends the invitation to b.
func (v Invitation) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, Inquiry...), uint64(v.ID))
	for _, address := range [...]netip.AddrPort{v.Client, v.Listener} {
		host := address.Addr().As16()
		b = binary.BigEndian.AppendUint16(append(b, host[:]...), address.Port())
	}
	return b
}

// ParseInvitation decodes the start of b.
func ParseInvitation(b []byte) (Invitation, error) {
	if !IsInquiry(b) {
		return Invitation{}, ErrVersion
	}
	if b = b[len(Inquiry):]; len(b) < 8+2*addressSize {
		return Invitation{}, ErrLength
	}
	address := func(b []byte) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b)).Unmap(), binary.BigEndian.Uint16(b[16:]))
	}
	return Invitation{ID(binary.BigEndian.Uint64(b)), address(b[8:]), address(b[8+addressSize:])}, nil
}
