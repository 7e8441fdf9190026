// Package roster is the codec of what the ranks of a job tell each other on their control
// streams. Its functions keep no state, and are safe for concurrent use.
//
// This is version 1. Numbers are big-endian, and sizes are in bytes:
//
//	frame       version 1, kind 1, rank 4, number 8, length 4, body
//	card        network 8, control port 2, data port 2, count 1, up to 8 addresses
//	address     length 1, IPv4 or IPv6
//	invitation  version 1, job 8, length 1, a secret of that length, card
//
// The end that accepts a stream says Hello. Then the other begins one of these:
//
//	Enrol  ->  Place, Done ->, Done    with rank 0; under rank 0 itself, Place makes it a link
//	Attach ->  Done                    with the parent, which makes the stream a link
//	Call   ->  Done, Dialed ->, Done   for the connection of a pair; or Call -> Crossed
//
// Refusal or Failure can stand for any of these frames. On a link, Cards and Release go down the
// tree, Arrive and Leave go up, and Failure goes both ways.
package roster

import (
	"encoding/binary"
	"errors"
)

const (
	// Version is that of the format.
	Version = 1
	// HeaderSize is the length of a frame without its body.
	HeaderSize = 18
	// MaxRanks is the size of the largest job.
	MaxRanks = 1 << 16
	// MaxBody is the longest body, but for that of Cards.
	MaxBody = 1024
)

var (
	// ErrMalformed means that bytes aren't of this format.
	ErrMalformed = errors.New("malformed message of a job")
	// ErrVersion means that they are of another version of it.
	ErrVersion = errors.New("the ranks speak different versions; run the same build everywhere")
)

// A Kind says what a frame means.
type Kind uint8

// The kinds. Fields that aren't mentioned are zero.
const (
	Hello   Kind = iota + 1 // the sender's rank, and its job as the number
	Enrol                   // the sender's rank and card; the number is as by Enrolment
	Place                   // the rank and card of the receiver's parent
	Attach                  // the sender's rank
	Call                    // the sender's rank, and a key that only its node honours
	Crossed                 // the sender has called too, and its call counts
	Dialed                  // the sender has connected to the data port
	Done                    // the last step has worked
	Cards                   // every rank's card, in order
	Arrive                  // the sender and all below it are in a barrier
	Leave                   // the sender and all below it have closed
	Release                 // so has everybody else
	Refusal                 // text that says why this exchange ends
	Failure                 // the rank that has failed the job, and text that says how
	endOfKinds
)

// A Frame is one message. It doesn't own its body.
type Frame struct {
	Kind   Kind
	Rank   int
	Number uint64
	Body   []byte
}

// Append appends the frame to b.
func (f Frame) Append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, Version, byte(f.Kind)), uint32(f.Rank))
	b = binary.BigEndian.AppendUint64(b, f.Number)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(f.Body))), f.Body...)
}

// ParseHeader returns a frame without its body, and the length of that, which is within
// what a job of the given size needs.
func ParseHeader(b *[HeaderSize]byte, ranks int) (_ Frame, length int, _ error) {
	if b[0] != Version {
		return Frame{}, 0, ErrVersion
	}
	kind, rank, n := Kind(b[1]), binary.BigEndian.Uint32(b[2:]), binary.BigEndian.Uint32(b[14:])
	limit := MaxBody
	if kind == Cards {
		limit = ranks * MaxCard
	}
	if kind < Hello || kind >= endOfKinds || rank >= MaxRanks || n > uint32(limit) {
		return Frame{}, 0, ErrMalformed
	}
	return Frame{Kind: kind, Rank: int(rank), Number: binary.BigEndian.Uint64(b[6:])}, int(n), nil
}

// An Enrolment is the number of an Enrol frame, with Size in its upper half. It is a plain value.
type Enrolment struct {
	// Size is that of the job, as the sender knows it.
	Size uint32
	// Patience is for how many more milliseconds the sender waits for the other ranks.
	Patience uint32
}

// Number packs the enrolment.
func (e Enrolment) Number() uint64 { return uint64(e.Size)<<32 | uint64(e.Patience) }

// Enrolment unpacks the number.
func (f Frame) Enrolment() Enrolment { return Enrolment{uint32(f.Number >> 32), uint32(f.Number)} }
