// Package ipoib is the format of IP over InfiniBand, RFC 4391: its frames, its link-layer addresses, and the
// messages of ARP (RFC 826) and neighbour discovery (RFC 4861) that carry those. It does no I/O.
package ipoib

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

var (
	// ErrMalformed means that a frame breaks the rules of its protocol.
	ErrMalformed = errors.New("malformed IPoIB frame")
	// ErrForeign means that a frame is of another protocol, or for another kind of link.
	ErrForeign = errors.New("foreign IPoIB frame")
)

// HeaderSize is that of a frame's header: its Type, and two reserved bytes.
const HeaderSize = 4

// A Type says what a frame holds. It is an EtherType.
type Type uint16

// The types of an IP link.
const (
	IPv4 Type = 0x0800
	ARP  Type = 0x0806
	IPv6 Type = 0x86dd
)

var be = binary.BigEndian

// TypeFor returns the type of a packet with that address.
func TypeFor(addr netip.Addr) Type {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Put writes a header to the start of b.
func (t Type) Put(b []byte) { be.PutUint32(b, uint32(t)<<16) }

// Open returns a frame's type, which is one of the three, and what follows its header.
func Open(frame []byte) (Type, []byte, error) {
	if len(frame) < HeaderSize {
		return 0, nil, ErrMalformed
	}
	t := Type(be.Uint16(frame))
	if t != IPv4 && t != IPv6 && t != ARP {
		return 0, nil, ErrForeign
	}
	return t, frame[HeaderSize:], nil
}

const (
	linkAddrSize = 20
	qpnMask      = 1<<24 - 1
)

// A LinkAddr is a link-layer address. On the wire a reserved byte comes first. The zero value stands for none.
type LinkAddr struct {
	QPN uint32
	GID [16]byte
}

func (a LinkAddr) append(b []byte) []byte { return append(be.AppendUint32(b, a.QPN), a.GID[:]...) }

func parseLinkAddr(b []byte) LinkAddr { return LinkAddr{be.Uint32(b) & qpnMask, [16]byte(b[4:])} }

// unicast reports whether a queue pair's number is neither one for management nor that of groups.
func unicast(qpn uint32) bool { return qpn > 1 && qpn < qpnMask }

// unicast reports whether the address can be that of one interface.
func (a LinkAddr) unicast() bool {
	gid := netip.AddrFrom16(a.GID).Unmap()
	return unicast(a.QPN) && !gid.IsMulticast() && !gid.IsUnspecified() && gid != netip.AddrFrom4([4]byte{255, 255, 255, 255})
}

// String returns the 20 bytes as the command ip prints them.
func (a LinkAddr) String() string {
	return strings.ReplaceAll(fmt.Sprintf("% x", a.append(nil)), " ", ":")
}
