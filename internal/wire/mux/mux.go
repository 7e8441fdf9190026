// Package mux encodes the datagrams of connections that share a transport. Nothing in it allocates or does
// I/O, and its types are plain values. An encoder panics if its buffer is too short.
//
// This is version 1. Numbers are big-endian, and sizes are in bytes.
//
//	header       version 1, kind 1, reserved 2, the receiver's ID 8, the sender's ID 8
//	packet       header, a packet of InfiniBand's reliable service without its CRC
//	request      header, terms
//	accept       header, terms
//	reject       header, terms, of which only the private data counts
//	ping, pong   header
//	leave, gone  header, and a parting or nothing
//
//	terms        MTU 2, reads outstanding 1, reads served 1, private data up to 192
//	parting      the NAK that has ended the connection or zero 1, a PSN 3
//
// A client finds a listener as a datagram service, with this private data:
//
//	inquiry      "DRTE", version 1
//	invitation   inquiry, the listener's ID for the connection 8, the client's and the listener's address
//	address      IPv6 or IPv4-mapped 16, port 2
package mux

import (
	"encoding/binary"
	"errors"

	"github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

const version = 1

// The errors of parsing.
var (
	ErrLength  = errors.New("the datagram has the wrong length")
	ErrVersion = errors.New("the other end isn't an emulated device of this version")
	ErrField   = errors.New("a field is out of range")
)

// An ID names one end of a connection. That of a connection made by address is random, and has its top bit
// set, so a stranger can't guess it. One made out of band has the queue pair's number above its first PSN.
type ID uint64

// ByAddress is the top bit.
const ByAddress ID = 1 << 63

// OutOfBand returns the ID of a queue pair's address.
func OutOfBand(qpn, psn uint32) ID { return ID(qpn)<<24 | ID(psn) }

// PSN returns the number of the end's first request.
func (id ID) PSN() uint32 { return uint32(id) & ib.NumberMask }

// A Kind says what a datagram is for.
type Kind uint8

// The kinds.
const (
	// Packet belongs to the reliable transport.
	Packet Kind = iota
	// Request takes up an invitation, and is repeated until Accept, Reject or Gone answers it.
	Request
	Accept
	Reject
	// Ping asks for a Pong, which also confirms an Accept.
	Ping
	Pong
	// Leave ends a connection, and is repeated until Gone answers it.
	Leave
	// Gone says that the sender has no such connection, or no longer.
	Gone
)

// HeaderSize is the length of an encoded Header.
const HeaderSize = 20

// A Header starts every datagram.
type Header struct {
	Kind     Kind
	To, From ID
}

// Put encodes h at the start of b.
func (h Header) Put(b []byte) {
	binary.BigEndian.PutUint32(b, version<<24|uint32(h.Kind)<<16)
	binary.BigEndian.PutUint64(b[4:], uint64(h.To))
	binary.BigEndian.PutUint64(b[12:], uint64(h.From))
}

// ParseHeader decodes the start of b.
func ParseHeader(b []byte) (Header, error) {
	switch {
	case len(b) < HeaderSize:
		return Header{}, ErrLength
	case b[0] != version:
		return Header{}, ErrVersion
	case Kind(b[1]) > Gone:
		return Header{}, ErrField
	}
	return Header{Kind(b[1]), ID(binary.BigEndian.Uint64(b[4:])), ID(binary.BigEndian.Uint64(b[12:]))}, nil
}

// Answer returns the header of an answer to h.
func (h Header) Answer(kind Kind) Header { return Header{kind, h.From, h.To} }

// Payload returns the bytes of a full packet, given those of a datagram. Words are never split.
func Payload(mtu int) int { return (mtu - HeaderSize - ib.MaxHeaders) &^ 7 }

// MaxPrivateData leaves a request within the least MTU.
const MaxPrivateData = 192

// Terms are one end's part in making a connection.
type Terms struct {
	// MTU is the longest datagram. That of an acceptance is the connection's.
	MTU                    int
	MaxReads, MaxPeerReads uint8
	// Private aliases the input of ParseTerms.
	Private []byte
}

// Append appends the terms to b.
func (t Terms) Append(b []byte) []byte {
	return append(append(binary.BigEndian.AppendUint16(b, uint16(t.MTU)), t.MaxReads, t.MaxPeerReads), t.Private...)
}

// ParseTerms decodes what follows a header.
func ParseTerms(b []byte) (Terms, error) {
	const fixed = 4
	if len(b) < fixed || len(b) > fixed+MaxPrivateData {
		return Terms{}, ErrLength
	}
	t := Terms{int(binary.BigEndian.Uint16(b)), b[2], b[3], b[fixed:]}
	if t.MTU < ib.MinMTU || t.MTU > ib.MaxMTU {
		return Terms{}, ErrField
	}
	return t, nil
}

// PartingSize is the length of a parting.
const PartingSize = 4

// AppendParting appends a parting to b, unless it isn't known.
func AppendParting(b []byte, p cm.Parting) []byte {
	if !p.Known {
		return b
	}
	return binary.BigEndian.AppendUint32(b, uint32(p.Refusal)<<24|p.Expected&ib.NumberMask)
}

// PartingIn decodes what follows a header, and is zero if that is no parting.
func PartingIn(b []byte) cm.Parting {
	if len(b) != PartingSize {
		return cm.Parting{}
	}
	return cm.Parting{Known: true, Refusal: ib.Syndrome(b[0]), Expected: binary.BigEndian.Uint32(b) & ib.NumberMask}
}
