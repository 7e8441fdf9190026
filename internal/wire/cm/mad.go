// Package cm encodes the messages of InfiniBand's connection manager, and what rdma_cm and Darter put
// in them.
//
// Nothing in the package allocates or does I/O, and its types are plain values. An encoder panics
// if its buffer is too short.
package cm

import (
	"encoding/binary"
	"errors"
	"strconv"
)

const (
	// Size is that of a management datagram, which holds one message.
	Size = 256
	// QP is the queue pair of management datagrams, at both ends.
	QP = 1
	// QKey is its key.
	QKey = 0x80010000

	headerSize = 24
	// preamble is base version 1, management class 7, class version 2, and the method Send.
	preamble = 0x01_07_02_03
)

// The errors of parsing.
var (
	ErrLength = errors.New("cm: management datagram is not of 256 bytes")
	ErrClass  = errors.New("cm: datagram is not for version 2 of the connection manager")
	ErrKind   = errors.New("cm: unknown kind of message")
	ErrField  = errors.New("cm: a field is out of range")
)

// A Kind is a message's attribute ID.
type Kind uint16

// The kinds, by their names in the specification.
const (
	REQ     Kind = 0x10 + iota // asks for a connection
	MRA                        // says that the answer will take longer
	REJ                        // refuses, or gives up
	REP                        // accepts
	RTU                        // confirms a REP
	DREQ                       // disconnects
	DREP                       // confirms a DREQ
	SIDRREQ                    // asks for the queue pair of a datagram service
	SIDRREP                    // answers that
)

// kinds gives the place of each kind's private data, after the header. It runs to the end.
var kinds = [...]struct {
	name    string
	private int
}{
	{"REQ", 140}, {"MRA", 10}, {"REJ", 84}, {"REP", 36}, {"RTU", 8},
	{"DREQ", 12}, {"DREP", 8}, {"SIDR_REQ", 16}, {"SIDR_REP", 96},
}

func (k Kind) known() bool { return k >= REQ && k <= SIDRREP }

// PrivateSize returns the size of the private data in a message of a known kind.
func (k Kind) PrivateSize() int { return Size - headerSize - kinds[k-REQ].private }

// String returns the kind's name in the specification.
func (k Kind) String() string {
	if k.known() {
		return kinds[k-REQ].name
	}
	return "attribute " + strconv.Itoa(int(k))
}

// Parse decodes a management datagram. The message's slices alias it.
func (m *Message) Parse(mad []byte) error {
	if len(mad) != Size {
		return ErrLength
	}
	be := binary.BigEndian
	if be.Uint32(mad) != preamble {
		return ErrClass
	}
	*m = Message{Kind: Kind(be.Uint16(mad[16:])), Transaction: be.Uint64(mad[8:])}
	if !m.Kind.known() {
		return ErrKind
	}
	m.Private = mad[Size-m.Kind.PrivateSize() : Size : Size]
	return m.parseBody(mad[headerSize:])
}

// Put encodes the message in the first Size bytes of mad, which its slices must not alias. It panics
// if the kind is unknown, or if a slice is too long for its field.
func (m *Message) Put(mad []byte) {
	be := binary.BigEndian
	clear(mad[:Size])
	be.PutUint32(mad, preamble)
	be.PutUint64(mad[8:], m.Transaction)
	be.PutUint16(mad[16:], uint16(m.Kind))
	fill(mad[Size-m.Kind.PrivateSize():Size:Size], m.Private)
	m.putBody(mad[headerSize:])
}

// fill is copy for a source that must fit in the capacity of field.
func fill(field, source []byte) { copy(field[:len(source)], source) }
