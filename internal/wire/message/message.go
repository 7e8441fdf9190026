// Package message is the wire format between two nodes of package darter, once their
// handshake is done. The handshake's version covers it. Its functions do no I/O, and
// its types are plain values.
//
// A message is a kind, a 64-bit word and a payload. How a channel frames these is its
// own affair; those that need a header of bytes use [Header]. Numbers are little-endian.
package message

import (
	"encoding/binary"
	"errors"
)

// A Kind says what a message is for.
type Kind uint8

// These kinds carry the program's bytes.
const (
	// Tagged is a whole message of the program's. The word is its tag.
	Tagged Kind = iota
	// Data is the next part of an accepted offer. The word is the offer's serial.
	Data
	// Stream is the next bytes of a stream.
	Stream
)

// These kinds carry a [Control], whose fields in use are named after each.
const (
	// Ready is the dialling end's first message.
	Ready Kind = Stream + 1 + iota
	// Ping asks for a Pong.
	Ping
	// Pong shows that the sender lives.
	Pong
	// Credit gives back the room of Word messages and Length bytes.
	Credit
	// Offer announces a message with the tag Word: Serial, Length. If DeviceKey has the
	// bit Readable, the receiver may read it itself: Addr, DeviceKey.
	Offer
	// Accept asks for the Data of the offer Word: Length, which may have the bit NextChunk.
	Accept
	// Taken says that the offer Word has been read.
	Taken
	// Borrowed is Taken from a receiver that has had all that it needs of a loan.
	Borrowed
	// Recall asks for the offer Word to be dropped, unless a receive has it.
	Recall
	// Dropped says that the offer Word has been dropped.
	Dropped
	// Lookup asks what a key opens: Key.
	Lookup
	// Found answers it with the rights as Word, which are none for a bad key: Key, Length,
	// Addr, DeviceKey.
	Found
	// Revoke takes back a key that was found: Key.
	Revoke
	// Revoked says that nothing uses it any more: Key.
	Revoked
	// FetchAdd has the target's processor add Word: Key, and Addr as the offset.
	FetchAdd
	// CompareSwap likewise swaps Word in: Key, Addr, Compare.
	CompareSwap
	// Fetched answers the oldest of those with the old value as Word.
	Fetched
	// Refused answers it if the key or the place is bad.
	Refused
	// Promote, Demote, Stay, Switch and Resume are the steps of internal/msg/promote. A Promote from the end
	// that listened has a ticket as Word, and the port to connect to: Length.
	Promote
	Demote
	Stay
	Switch
	Resume
	// Usage says that the sender has made Word more accesses on a promoted connection.
	Usage
	// Finish ends one direction of a stream.
	Finish
)

// DeviceAtomics is added to the rights in Found if the device's own atomics may be used.
const DeviceAtomics = 1 << 8

// The bits that are added to the DeviceKey of an Offer.
const (
	// Readable means that it has one.
	Readable = 1 << (32 + iota)
	// Lent means that the message is a loan, and names more that can be read until it is answered.
	Lent
)

// A Key names a grant: the node's incarnation above the grant's number, and the secret.
type Key struct{ ID, High, Low uint64 }

// A Control is a message of the protocol's own. Its payload is the fields that its kind
// uses, each in 8 bytes.
type Control struct {
	Kind                                     Kind
	Word                                     uint64
	Key                                      Key
	Serial, Length, Addr, DeviceKey, Compare uint64
}

// MaxControl is the longest payload of a Control.
const MaxControl = 48

// NextChunk is added to the Length of an Accept that asks for so many more bytes of a loan whose offer
// isn't readable, and leaves that offer unanswered.
const NextChunk = 1 << 63

type fieldList = [MaxControl / 8]*uint64

func (c *Control) fields() fieldList {
	switch k := &c.Key; c.Kind {
	case Credit, Accept, Promote:
		return fieldList{&c.Length}
	case Offer:
		return fieldList{&c.Serial, &c.Length, &c.Addr, &c.DeviceKey}
	case Lookup, Revoke, Revoked:
		return fieldList{&k.ID, &k.High, &k.Low}
	case Found:
		return fieldList{&k.ID, &k.High, &k.Low, &c.Length, &c.Addr, &c.DeviceKey}
	case FetchAdd:
		return fieldList{&k.ID, &k.High, &k.Low, &c.Addr}
	case CompareSwap:
		return fieldList{&k.ID, &k.High, &k.Low, &c.Addr, &c.Compare}
	default:
		return fieldList{}
	}
}

// Payload encodes c into buf, and returns the part that it used.
func (c *Control) Payload(buf *[MaxControl]byte) []byte {
	b := buf[:0]
	for _, field := range c.fields() {
		if field != nil {
			b = binary.LittleEndian.AppendUint64(b, *field)
		}
	}
	return b
}

// The errors of parsing.
var (
	ErrKind   = errors.New("a message of an unknown kind")
	ErrLength = errors.New("a message of the wrong length")
)

// Parse decodes a message into c.
func (c *Control) Parse(kind Kind, word uint64, payload []byte) error {
	if kind < Ready || kind > Finish {
		return ErrKind
	}
	*c = Control{Kind: kind, Word: word}
	for _, field := range c.fields() {
		if field == nil {
			break
		}
		if len(payload) < 8 {
			return ErrLength
		}
		*field, payload = binary.LittleEndian.Uint64(payload), payload[8:]
	}
	if len(payload) > 0 {
		return ErrLength
	}
	return nil
}
