package ib

import "strconv"

// An Opcode is the first byte of a packet: its service, its operation, and its place in a message.
type Opcode uint8

// The opcodes of the reliable connected service.
const (
	SendFirst Opcode = iota
	SendMiddle
	SendLast
	SendLastImmediate
	SendOnly
	SendOnlyImmediate
	WriteFirst
	WriteMiddle
	WriteLast
	WriteLastImmediate
	WriteOnly
	WriteOnlyImmediate
	ReadRequest
	ReadResponseFirst
	ReadResponseMiddle
	ReadResponseLast
	ReadResponseOnly
	Acknowledge
	AtomicAcknowledge
	CompareSwap
	FetchAdd
	_
	SendLastInvalidate
	SendOnlyInvalidate
)

// The other opcodes.
const (
	// DatagramSend and DatagramSendImmediate are of the unreliable datagram service.
	DatagramSend          Opcode = 0x64
	DatagramSendImmediate Opcode = 0x65
	// Congestion is RoCEv2's congestion notification.
	Congestion Opcode = 0x81

	// PatternWrite and PatternRead are Darter's own, from the range that is left to manufacturers, and
	// go only to a peer that has shown that it knows them. They are WriteOnly and ReadRequest, with a
	// payload that starts with a description in the form of layout.Layout.AppendPart. A read takes the
	// last Length of the bytes described.
	PatternWrite Opcode = 0xc0
	PatternRead  Opcode = 0xc1
)

// A trait is a header that follows the base one, or a fact about an opcode.
type trait uint16

// The headers, in their order in a packet.
const (
	hasDatagram trait = 1 << iota
	hasRemote
	hasAtomic
	hasAck
	hasOriginal
	hasImmediate
	hasInvalidate
	hasReserved
	hasPayload

	first
	last
	sends
	writes
	responds

	only = first | last
)

var opcodes = [256]struct {
	name string
	trait
}{
	SendFirst:             {"SEND First", sends | first | hasPayload},
	SendMiddle:            {"SEND Middle", sends | hasPayload},
	SendLast:              {"SEND Last", sends | last | hasPayload},
	SendLastImmediate:     {"SEND Last with Immediate", sends | last | hasImmediate | hasPayload},
	SendOnly:              {"SEND Only", sends | only | hasPayload},
	SendOnlyImmediate:     {"SEND Only with Immediate", sends | only | hasImmediate | hasPayload},
	WriteFirst:            {"RDMA WRITE First", writes | first | hasRemote | hasPayload},
	WriteMiddle:           {"RDMA WRITE Middle", writes | hasPayload},
	WriteLast:             {"RDMA WRITE Last", writes | last | hasPayload},
	WriteLastImmediate:    {"RDMA WRITE Last with Immediate", writes | last | hasImmediate | hasPayload},
	WriteOnly:             {"RDMA WRITE Only", writes | only | hasRemote | hasPayload},
	WriteOnlyImmediate:    {"RDMA WRITE Only with Immediate", writes | only | hasRemote | hasImmediate | hasPayload},
	ReadRequest:           {"RDMA READ Request", only | hasRemote},
	ReadResponseFirst:     {"RDMA READ Response First", responds | first | hasAck | hasPayload},
	ReadResponseMiddle:    {"RDMA READ Response Middle", responds | hasPayload},
	ReadResponseLast:      {"RDMA READ Response Last", responds | last | hasAck | hasPayload},
	ReadResponseOnly:      {"RDMA READ Response Only", responds | only | hasAck | hasPayload},
	Acknowledge:           {"Acknowledge", responds | only | hasAck},
	AtomicAcknowledge:     {"ATOMIC Acknowledge", responds | only | hasAck | hasOriginal},
	CompareSwap:           {"CmpSwap", only | hasAtomic},
	FetchAdd:              {"FetchAdd", only | hasAtomic},
	SendLastInvalidate:    {"SEND Last with Invalidate", sends | last | hasInvalidate | hasPayload},
	SendOnlyInvalidate:    {"SEND Only with Invalidate", sends | only | hasInvalidate | hasPayload},
	DatagramSend:          {"UD SEND Only", sends | only | hasDatagram | hasPayload},
	DatagramSendImmediate: {"UD SEND Only with Immediate", sends | only | hasDatagram | hasImmediate | hasPayload},
	Congestion:            {"CNP", only | hasReserved},
	PatternWrite:          {"Patterned WRITE", writes | only | hasRemote | hasPayload},
	PatternRead:           {"Patterned READ Request", only | hasRemote | hasPayload},
}

func (o Opcode) is(t trait) bool { return opcodes[o].trait&t != 0 }

// Known reports whether this package can decode such a packet.
func (o Opcode) Known() bool { return opcodes[o].trait != 0 }

// Reliable reports whether the opcode, known or not, lies in the reliable connected service's range.
func (o Opcode) Reliable() bool { return o < 0x20 }

// First reports whether such a packet starts a message.
func (o Opcode) First() bool { return o.is(first) }

// Last reports whether it ends one.
func (o Opcode) Last() bool { return o.is(last) }

// Sends reports whether it is part of a send.
func (o Opcode) Sends() bool { return o.is(sends) }

// Writes reports whether it is part of a write.
func (o Opcode) Writes() bool { return o.is(writes) }

// Responds reports whether it goes from the responder to the requester.
func (o Opcode) Responds() bool { return o.is(responds) }

// Acknowledges reports whether it has a Syndrome and an MSN.
func (o Opcode) Acknowledges() bool { return o.is(hasAck) }

// Datagram reports whether it has a QKey and a SourceQP.
func (o Opcode) Datagram() bool { return o.is(hasDatagram) }

// HasImmediate reports whether its Immediate is immediate data.
func (o Opcode) HasImmediate() bool { return o.is(hasImmediate) }

// Invalidates reports whether its Immediate is a key to invalidate.
func (o Opcode) Invalidates() bool { return o.is(hasInvalidate) }

// Part returns the opcode of a packet of a longer message. The receiver is that of such a send,
// write or read response in one packet.
func (o Opcode) Part(isFirst, isLast bool) Opcode {
	switch {
	case isFirst && isLast:
		return o
	case isLast && (o == SendOnlyInvalidate || o == ReadResponseOnly):
		return o - 1
	case isLast:
		return o - 2
	}
	start := SendFirst
	if o.Writes() {
		start = WriteFirst
	} else if o.Responds() {
		start = ReadResponseFirst
	}
	if isFirst {
		return start
	}
	return start + 1
}

// String returns the opcode's name in the specification.
func (o Opcode) String() string {
	if o.Known() {
		return opcodes[o].name
	}
	return "opcode " + strconv.Itoa(int(o))
}
