// Package mad encodes the management datagrams that explore an InfiniBand subnet: those of subnet
// management, by directed route, and those of performance management. Package cm has the connection manager's.
//
// Nothing in the package allocates or does I/O, and its types are plain values.
package mad

import (
	"encoding/binary"
	"errors"
)

const (
	// Size is that of a management datagram.
	Size = 256
	// MaxHops is the length of the longest directed route.
	MaxHops = 63
	// PermissiveLID is where a datagram with a directed route is sent.
	PermissiveLID = 0xffff
	// MaxUnicastLID is the highest LID that a port can have.
	MaxUnicastLID = 0xbfff
	// Version is that of the base format, and of both classes.
	Version = 1

	methodGet      = 0x01
	methodResponse = 0x81
	returning      = 0x8000 // in the status of a datagram with a directed route
	dataOffset     = 64
	routeOffset    = 129 // a path's first byte is unused
)

// The errors of parsing.
var (
	ErrKind  = errors.New("mad: datagram is neither a Get nor its response, in a known class and version")
	ErrField = errors.New("mad: a field is out of range")
)

var be = binary.BigEndian

// A Class says which agent of a port a datagram is for.
type Class uint8

// The classes.
const (
	Performance   Class = 0x04 // routed by LID, so it needs a configured subnet
	DirectedRoute Class = 0x81 // needs only cables
)

// An Attribute says what a datagram's data is, within its class.
type Attribute uint16

// The attributes of DirectedRoute.
const (
	AttrNodeDescription Attribute = 0x10
	AttrNodeInfo        Attribute = 0x11
	AttrPortInfo        Attribute = 0x15 // the modifier is the port's number
	AttrSMInfo          Attribute = 0x20
)

// The attributes of Performance.
const (
	AttrPortCounters         Attribute = 0x12
	AttrPortCountersExtended Attribute = 0x1d
)

// Data is an attribute's value. Performance management has room for more, which its two attributes here don't need.
type Data [64]byte

// A Datagram is a Get, or the response to one. No other method can be encoded, so none changes a fabric.
type Datagram struct {
	Class    Class
	Response bool
	// Status is zero unless a response is a refusal.
	Status      uint16
	Transaction uint32
	Attribute   Attribute
	Modifier    uint32
	// Route has, for DirectedRoute, the port by which to leave each node.
	Route []byte
	Data  Data
}

// Transaction returns that of any datagram, of which only the header need be there. It is the
// lower half of the field: Linux keeps the upper for itself.
func Transaction(b *[Size]byte) uint32 { return be.Uint32(b[12:]) }

// Parse decodes a datagram, which Route then aliases.
func (d *Datagram) Parse(b *[Size]byte) error {
	class, method := Class(b[1]), b[3]
	if b[0] != Version || b[2] != Version || class != Performance && class != DirectedRoute ||
		method != methodGet && method != methodResponse {
		return ErrKind
	}
	*d = Datagram{
		Class: class, Response: method == methodResponse, Status: be.Uint16(b[4:]), Transaction: Transaction(b),
		Attribute: Attribute(be.Uint16(b[16:])), Modifier: be.Uint32(b[20:]), Data: Data(b[dataOffset:]),
	}
	if class == DirectedRoute {
		hops := int(b[7])
		if hops > MaxHops {
			return ErrField
		}
		d.Status &^= returning
		d.Route = b[routeOffset : routeOffset+hops]
	}
	return nil
}

// Put encodes the datagram in b, which Route must not alias. It panics if Route is longer than MaxHops.
func (d *Datagram) Put(b *[Size]byte) {
	*b = [Size]byte{Version, byte(d.Class), Version, methodGet}
	be.PutUint16(b[4:], d.Status)
	be.PutUint32(b[12:], d.Transaction)
	be.PutUint16(b[16:], uint16(d.Attribute))
	be.PutUint32(b[20:], d.Modifier)
	copy(b[dataOffset:], d.Data[:])
	if d.Response {
		b[3] = methodResponse
	}
	if d.Class != DirectedRoute {
		return
	}
	if d.Response {
		be.PutUint16(b[4:], d.Status|returning)
	}
	b[7] = byte(len(d.Route))
	be.PutUint16(b[32:], PermissiveLID) // the route is directed from its start
	be.PutUint16(b[34:], PermissiveLID) // to its end
	copy(b[routeOffset : routeOffset+MaxHops : routeOffset+MaxHops][:len(d.Route)], d.Route)
}
