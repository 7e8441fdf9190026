package cm

import (
	"encoding/binary"
	"net/netip"
)

// A ServiceID names what a request asks for.
type ServiceID uint64

// rdma_cm's services for port 0 of its two port spaces.
const (
	ConnectedPorts ServiceID = 0x0106_0000
	DatagramPorts  ServiceID = 0x0111_0000
)

// At returns the service of a port in the same space.
func (s ServiceID) At(port uint16) ServiceID { return s&^0xffff | ServiceID(port) }

// Port returns the port of a service of rdma_cm.
func (s ServiceID) Port() uint16 { return uint16(s) }

// IPHeaderSize is the size of an IPHeader.
const IPHeaderSize = 36

// An IPHeader starts the private data of a request for a service of rdma_cm.
type IPHeader struct {
	Source netip.AddrPort
	Dest   netip.Addr // the header is of IPv4 if both addresses are Is4
}

// Put encodes the header at the start of b.
func (h *IPHeader) Put(b []byte) {
	from, to, version := h.Source.Addr().As16(), h.Dest.As16(), byte(6)
	if h.Source.Addr().Is4() && h.Dest.Is4() {
		clear(from[:12]) // not mapped, as they are in a GID
		clear(to[:12])
		version = 4
	}
	b[0], b[1] = 0, version<<4
	binary.BigEndian.PutUint16(b[2:], h.Source.Port())
	*(*[16]byte)(b[4:]), *(*[16]byte)(b[20:]) = from, to
}

// Parse decodes the header at the start of b.
func (h *IPHeader) Parse(b []byte) error {
	if len(b) < IPHeaderSize || b[0]>>4 != 0 {
		return ErrField
	}
	var from netip.Addr
	switch b[1] >> 4 {
	case 4:
		from, h.Dest = netip.AddrFrom4([4]byte(b[16:])), netip.AddrFrom4([4]byte(b[32:]))
	case 6:
		from, h.Dest = netip.AddrFrom16([16]byte(b[4:])), netip.AddrFrom16([16]byte(b[20:]))
	default:
		return ErrField
	}
	h.Source = netip.AddrPortFrom(from, binary.BigEndian.Uint16(b[2:]))
	return nil
}
