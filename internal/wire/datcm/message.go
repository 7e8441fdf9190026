// Package datcm is the format in which two DAT adapters exchange the addresses of their queue pairs, on a
// stream or in datagrams. It is Darter's own. Its functions allocate nothing, and are safe for concurrent use.
//
// A message is a header and private data. Numbers are big-endian, and a field that a kind doesn't use is zero.
//
//	 0  "DATx"                   32  Host      74  LID
//	 4  version                  48  GID       76  UDPPort
//	 5  Kind                     64  QPN       78  MaxPeerReads
//	 6  private data's length    68  PSN       80  Via
//	 8  From                     72  MTU       84  Wire
//	16  To                                     85  Datagram, 0 or 1
//	24  Qualifier                              86  Origin
//
// Every version keeps the first five bytes.
package datcm

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	// Version is that of the format, and of the protocol.
	Version = 1
	// PrefixSize is the bytes that [Size] needs.
	PrefixSize = 8
	// HeaderSize is the bytes before the private data.
	HeaderSize = 102
	// MaxPrivate is the most private data.
	MaxPrivate = 512
	// MaxSize is the longest message.
	MaxSize = HeaderSize + MaxPrivate

	magic = "DATx"
)

// The ways in which bytes fail to be a message.
var (
	ErrForeign   = errors.New("the peer doesn't speak Darter's protocol for DAT; give both ends the same way to connect")
	ErrVersion   = errors.New("the peer speaks another version of Darter's protocol for DAT; run the same release at both ends")
	ErrMalformed = errors.New("the peer's message is malformed")
)

// A Kind says what a message is for.
type Kind uint8

// The kinds of message.
const (
	// Request asks for a connection, and describes the dialler's queue pair.
	Request Kind = iota + 1
	// Wait says that the request has arrived, and that the listener's program has yet to answer.
	Wait
	// Reply accepts a request, and describes the listener's queue pair, which is ready.
	Reply
	// Ready says that the dialler's queue pair is ready too.
	Ready
	// Reject turns a request down in the name of the listener's program.
	Reject
	// Refuse says that the sender has no part in the exchange, or has given it up.
	Refuse
	// Disconnect ends a connection.
	Disconnect
	// Disconnected confirms that.
	Disconnected
)

// wires has the values of Message.Wire, by their numbers.
var wires = []string{"", "shm", "iwarp", "roce", "infiniband"}

// An Address is that of a queue pair, with the fields of verbs.QPAddress.
type Address struct {
	GID               [16]byte
	QPN, PSN          uint32
	MTU, LID, UDPPort uint16
	Via               uint32
}

// A Message is one step of an exchange. It is a plain value, but for Private.
type Message struct {
	Kind Kind
	// From and To are the sender's and the receiver's names for an exchange in datagrams.
	From, To uint64
	// Qualifier and Host are what a request was dialled with, and Origin is the dialler's own IP address.
	Qualifier    uint64
	Host, Origin [16]byte
	// Wire is the protocol of the sender's device. One that this package doesn't know is sent as "".
	Wire string
	// Address, Datagram and MaxPeerReads describe the sender's queue pair.
	Address      Address
	Datagram     bool
	MaxPeerReads uint16
	// Private is the program's, and holds at most [MaxPrivate] bytes.
	Private []byte
}

// Append adds the message to b.
func (m *Message) Append(b []byte) []byte {
	be, a := binary.BigEndian, &m.Address
	b = be.AppendUint16(append(append(b, magic...), Version, byte(m.Kind)), uint16(len(m.Private)))
	b = be.AppendUint64(be.AppendUint64(be.AppendUint64(b, m.From), m.To), m.Qualifier)
	b = append(append(b, m.Host[:]...), a.GID[:]...)
	b = be.AppendUint32(be.AppendUint32(b, a.QPN), a.PSN)
	b = be.AppendUint16(be.AppendUint16(be.AppendUint16(b, a.MTU), a.LID), a.UDPPort)
	b = be.AppendUint32(be.AppendUint16(b, m.MaxPeerReads), a.Via)
	var datagram byte
	if m.Datagram {
		datagram = 1
	}
	b = append(b, byte(max(slices.Index(wires, m.Wire), 0)), datagram)
	return append(append(b, m.Origin[:]...), m.Private...)
}

// Size returns the length of the message that starts b, given at least [PrefixSize] bytes.
func Size(b []byte) (int, error) {
	switch {
	case len(b) < PrefixSize || string(b[:len(magic)]) != magic:
		return 0, ErrForeign
	case b[4] != Version:
		return 0, ErrVersion
	}
	private := int(binary.BigEndian.Uint16(b[6:]))
	if kind := Kind(b[5]); kind < Request || kind > Disconnected || private > MaxPrivate {
		return 0, ErrMalformed
	}
	return HeaderSize + private, nil
}

// Parse returns the message that starts b, whose Private is a part of b. It ignores what follows, since some
// carriers pad.
func Parse(b []byte) (Message, error) {
	size, err := Size(b)
	if err != nil {
		return Message{}, err
	}
	if len(b) < size || int(b[84]) >= len(wires) || b[85] > 1 {
		return Message{}, ErrMalformed
	}
	be := binary.BigEndian
	return Message{
		Kind: Kind(b[5]), From: be.Uint64(b[8:]), To: be.Uint64(b[16:]), Qualifier: be.Uint64(b[24:]),
		Host: [16]byte(b[32:]), Origin: [16]byte(b[86:]),
		Address: Address{
			GID: [16]byte(b[48:]), QPN: be.Uint32(b[64:]), PSN: be.Uint32(b[68:]),
			MTU: be.Uint16(b[72:]), LID: be.Uint16(b[74:]), UDPPort: be.Uint16(b[76:]), Via: be.Uint32(b[80:]),
		},
		MaxPeerReads: be.Uint16(b[78:]), Wire: wires[b[84]], Datagram: b[85] == 1, Private: b[HeaderSize:size:size],
	}, nil
}
