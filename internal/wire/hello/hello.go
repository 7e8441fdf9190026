// Package hello encodes the messages with which two Darter nodes connect. Package
// handshake describes the format, and adds and checks the MACs.
//
// The types are plain values, and what a parser returns doesn't refer to its input.
package hello

import (
	"errors"
	"fmt"
)

// Magic starts every message.
const Magic = "DRTR"

// MaxSize is the length of the longest message, with its MAC.
const MaxSize = 4096

// ErrForeign means that a message doesn't start with [Magic].
var ErrForeign = errors.New("not a message of Darter's handshake")

// A Kind says what a message is.
type Kind uint8

// The kinds. Welcome and knock have no fields.
const (
	KindHello Kind = iota + 1
	KindRefusal
	KindChallenge
	KindProof
	KindOffer
	KindChoice
	KindJoin
	KindWelcome
	KindKnock
)

// Append appends the header of a message of this kind.
func (k Kind) Append(b []byte) []byte { return append(append(b, Magic...), byte(k)) }

// Check returns an error unless b starts with the header of this kind.
func (k Kind) Check(b []byte) error { return open(b, k).err }

// Versions is a range of versions of the protocol.
type Versions struct{ Lowest, Highest uint8 }

// Common returns the highest version in both ranges, if there is one.
func (v Versions) Common(other Versions) (uint8, bool) {
	version := min(v.Highest, other.Highest)
	return version, version >= max(v.Lowest, other.Lowest)
}

// String names the range, as in "versions 1 to 3".
func (v Versions) String() string {
	if v.Lowest == v.Highest {
		return fmt.Sprintf("version %d", v.Lowest)
	}
	return fmt.Sprintf("versions %d to %d", v.Lowest, v.Highest)
}

// A Nonce is one end's random part of the transcript.
type Nonce [32]byte

// A Hello is the dialer's first message.
type Hello struct {
	Versions  Versions
	Service   uint8
	HasSecret bool
	Nonce     Nonce
}

// Append appends the message to b.
func (h Hello) Append(b []byte) []byte {
	b = append(KindHello.Append(b), h.Versions.Lowest, h.Versions.Highest, h.Service, flags(h.HasSecret))
	return append(b, h.Nonce[:]...)
}

// ParseVersions decodes the part of a hello that is the same in every version.
func ParseVersions(b []byte) (Versions, error) {
	r := open(b, KindHello)
	v := r.versions()
	return v, r.err
}

// ParseHello decodes a hello.
func ParseHello(b []byte) (h Hello, _ error) {
	r := open(b, KindHello)
	h.Versions, h.Service = r.versions(), r.byte()
	r.flags(&h.HasSecret)
	r.fill(h.Nonce[:])
	return h, r.err
}

// A Cause says why a listener refuses.
type Cause uint8

// The causes.
const (
	Malformed Cause = iota + 1
	UnknownVersion
	OtherService
	SecretNeeded
	SecretUnexpected
	WrongSecret
	NotInvited
	Unavailable
	AtLimit
	Full
)

// A Refusal is the listener's last message to a dialer that it turns down. It is the
// same in every version.
type Refusal struct {
	Versions Versions
	Cause    Cause
	Service  uint8
}

// Append appends the message to b.
func (f Refusal) Append(b []byte) []byte {
	return append(KindRefusal.Append(b), f.Versions.Lowest, f.Versions.Highest, byte(f.Cause), f.Service)
}

// ParseRefusal decodes a refusal, whose cause may be an unknown one.
func ParseRefusal(b []byte) (Refusal, error) {
	r := open(b, KindRefusal)
	f := Refusal{Versions: r.versions(), Cause: Cause(r.byte()), Service: r.byte()}
	return f, r.err
}

// A Challenge is the listener's answer to a hello that it takes.
type Challenge struct {
	Version uint8
	Nonce   Nonce
}

// Append appends the message to b.
func (c Challenge) Append(b []byte) []byte {
	return append(append(KindChallenge.Append(b), c.Version), c.Nonce[:]...)
}

// ParseChallenge decodes a challenge.
func ParseChallenge(b []byte) (c Challenge, _ error) {
	r := open(b, KindChallenge)
	c.Version = r.byte()
	r.fill(c.Nonce[:])
	return c, r.err
}
