// Package rdmap encodes the messages of the RDMA Protocol (RFC 5040) and its
// extensions for atomics and immediate data (RFC 7306).
//
// A message's opcode travels in the Control byte of its DDP header. The other
// types here are the payloads of the messages that RDMAP itself consumes.
//
// No parser or encoder allocates or keeps a reference to its arguments. A
// parser that fails leaves its receiver unchanged. An encoder panics if its
// buffer is too short.
package rdmap

import (
	"errors"
	"strconv"
)

// Errors in a message.
var (
	ErrVersion = errors.New("rdmap: version is not 1")
	ErrOpcode  = errors.New("rdmap: unknown opcode")
	ErrLength  = errors.New("rdmap: message has the wrong length for its opcode")
)

// The DDP queues of untagged messages. Each numbers its messages on its own.
const (
	QueueSend           = 0 // Sends and Immediate Data
	QueueRequest        = 1 // Read and Atomic Requests
	QueueTerminate      = 2
	QueueAtomicResponse = 3

	// Queues is the number of queues.
	Queues = 4
)

// Opcode is the kind of an RDMAP message.
type Opcode uint8

// The opcodes, with their values on the wire.
const (
	Write Opcode = iota
	ReadRequest
	ReadResponse
	Send
	SendInvalidate
	SendSolicited
	SendSolicitedInvalidate
	Terminate
	Immediate
	ImmediateSolicited
	AtomicRequest
	AtomicResponse
)

const (
	versionMask = 0xC0
	version     = 1 << 6
	opcodeMask  = 0x0F
)

var opcodeNames = [...]string{
	Write:                   "RDMA Write",
	ReadRequest:             "RDMA Read Request",
	ReadResponse:            "RDMA Read Response",
	Send:                    "Send",
	SendInvalidate:          "Send with Invalidate",
	SendSolicited:           "Send with Solicited Event",
	SendSolicitedInvalidate: "Send with Solicited Event and Invalidate",
	Terminate:               "Terminate",
	Immediate:               "Immediate Data",
	ImmediateSolicited:      "Immediate Data with Solicited Event",
	AtomicRequest:           "Atomic Request",
	AtomicResponse:          "Atomic Response",
	PatternWrite:            "Patterned Write",
	PatternRead:             "Patterned Read Request",
}

// ParseControl returns the opcode in the Control byte of a DDP header, or
// [ErrVersion] or [ErrOpcode].
func ParseControl(b byte) (Opcode, error) {
	if b&versionMask != version {
		return 0, ErrVersion
	}
	o := Opcode(b & opcodeMask)
	if o > AtomicResponse {
		return 0, ErrOpcode
	}
	return o, nil
}

// Control returns the Control byte for the DDP headers of such a message.
func (o Opcode) Control() byte { return version | byte(o) }

// Tagged reports whether the message travels in tagged segments.
func (o Opcode) Tagged() bool { return o == Write || o == ReadResponse || o == PatternWrite }

// Queue returns the DDP queue of an untagged message, and 0 for a tagged one.
func (o Opcode) Queue() uint32 {
	switch o {
	case ReadRequest, AtomicRequest, PatternRead:
		return QueueRequest
	case Terminate:
		return QueueTerminate
	case AtomicResponse:
		return QueueAtomicResponse
	default:
		return QueueSend
	}
}

// Solicited reports whether the message asks for an event at the receiver.
func (o Opcode) Solicited() bool {
	return o == SendSolicited || o == SendSolicitedInvalidate || o == ImmediateSolicited
}

// Invalidates reports whether the message's DDP header names an STag to invalidate.
func (o Opcode) Invalidates() bool {
	return o == SendInvalidate || o == SendSolicitedInvalidate
}

// String returns the message's name in the RFCs.
func (o Opcode) String() string {
	if int(o) < len(opcodeNames) && opcodeNames[o] != "" {
		return opcodeNames[o]
	}
	return "opcode " + strconv.Itoa(int(o))
}
