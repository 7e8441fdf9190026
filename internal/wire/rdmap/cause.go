package rdmap

import "fmt"

// Cause is the reason that a Terminate message gives: four bits of layer, four
// of error type and eight of error code.
type Cause uint16

// LocalCatastrophic is a failure of the sender that no message caused.
const LocalCatastrophic Cause = 0x0000

// RDMAP's remote protection errors (RFC 5040, section 4.8), for Read Requests,
// Atomic Requests and Sends with Invalidate.
const (
	InvalidSTag           Cause = 0x0100
	BoundsViolation       Cause = 0x0101
	AccessViolation       Cause = 0x0102
	STagNotAssociated     Cause = 0x0103
	OffsetWrap            Cause = 0x0104
	CannotInvalidate      Cause = 0x0109
	ProtectionUnspecified Cause = 0x01FF
)

// RDMAP's remote operation errors (RFC 5040, section 4.8).
const (
	InvalidVersion            Cause = 0x0205
	UnexpectedOpcode          Cause = 0x0206
	StreamCatastrophic        Cause = 0x0207
	GlobalCatastrophic        Cause = 0x0208
	OperationCannotInvalidate Cause = 0x0209
	OperationUnspecified      Cause = 0x02FF
)

// DDP's errors (RFC 5041, section 7.2).
const (
	DDPCatastrophic Cause = 0x1000

	TaggedInvalidSTag       Cause = 0x1100
	TaggedBoundsViolation   Cause = 0x1101
	TaggedSTagNotAssociated Cause = 0x1102
	TaggedOffsetWrap        Cause = 0x1103
	TaggedInvalidVersion    Cause = 0x1104

	InvalidQueue           Cause = 0x1201
	NoBuffer               Cause = 0x1202
	InvalidMSN             Cause = 0x1203
	InvalidOffset          Cause = 0x1204
	MessageTooLong         Cause = 0x1205
	UntaggedInvalidVersion Cause = 0x1206
)

// MPA's errors (RFC 5044, section 8, and RFC 6581, section 8).
const (
	ConnectionLost  Cause = 0x2001
	BadCRC          Cause = 0x2002
	MarkerMismatch  Cause = 0x2003
	InvalidStartup  Cause = 0x2004
	MPACatastrophic Cause = 0x2005
	InsufficientIRD Cause = 0x2006
	NoMatchingRTR   Cause = 0x2007
)

var causeTexts = map[Cause]string{
	LocalCatastrophic: "RDMAP: local catastrophic error",

	InvalidSTag:           "RDMAP: invalid STag",
	BoundsViolation:       "RDMAP: base or bounds violation",
	AccessViolation:       "RDMAP: access rights violation",
	STagNotAssociated:     "RDMAP: STag does not belong to this connection",
	OffsetWrap:            "RDMAP: tagged offset wraps around",
	CannotInvalidate:      "RDMAP: STag cannot be invalidated (protection error)",
	ProtectionUnspecified: "RDMAP: unspecified protection error",

	InvalidVersion:            "RDMAP: invalid version",
	UnexpectedOpcode:          "RDMAP: unexpected opcode",
	StreamCatastrophic:        "RDMAP: catastrophic error on this connection",
	GlobalCatastrophic:        "RDMAP: catastrophic error on all connections",
	OperationCannotInvalidate: "RDMAP: STag cannot be invalidated (operation error)",
	OperationUnspecified:      "RDMAP: unspecified operation error",

	DDPCatastrophic: "DDP: local catastrophic error",

	TaggedInvalidSTag:       "DDP: invalid STag",
	TaggedBoundsViolation:   "DDP: base or bounds violation",
	TaggedSTagNotAssociated: "DDP: STag does not belong to this connection",
	TaggedOffsetWrap:        "DDP: tagged offset wraps around",
	TaggedInvalidVersion:    "DDP: invalid version in a tagged segment",

	InvalidQueue:           "DDP: invalid queue number",
	NoBuffer:               "DDP: no receive buffer is posted",
	InvalidMSN:             "DDP: message sequence number out of range",
	InvalidOffset:          "DDP: invalid message offset",
	MessageTooLong:         "DDP: message too long for the receive buffer",
	UntaggedInvalidVersion: "DDP: invalid version in an untagged segment",

	ConnectionLost:  "MPA: TCP connection closed or lost",
	BadCRC:          "MPA: CRC mismatch",
	MarkerMismatch:  "MPA: marker and length field disagree",
	InvalidStartup:  "MPA: invalid request or reply frame",
	MPACatastrophic: "MPA: local catastrophic error",
	InsufficientIRD: "MPA: inbound RDMA Read depth (IRD) too small",
	NoMatchingRTR:   "MPA: no ready-to-receive message in common",
}

// Protection reports whether c blames a key, its bounds or its rights.
func (c Cause) Protection() bool {
	return c >= InvalidSTag && c <= ProtectionUnspecified ||
		c >= TaggedInvalidSTag && c <= TaggedOffsetWrap ||
		c == OperationCannotInvalidate
}

// String names the layer and the fault.
func (c Cause) String() string {
	if text, ok := causeTexts[c]; ok {
		return text
	}
	return fmt.Sprintf("layer %d, error type %d, code 0x%02x", uint8(c>>12), uint8(c>>8&0xF), uint8(c))
}

func (c Cause) defined() bool {
	_, ok := causeTexts[c]
	return ok
}
