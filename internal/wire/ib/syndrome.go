package ib

import (
	"math/bits"
	"strconv"
	"time"
)

// A Syndrome is what an acknowledgement says: a kind in its high three bits, and a code.
type Syndrome uint8

// The kinds. An ACK's code is a count of credits, and that of NotReady a delay.
const (
	ACK      Syndrome = 0x00
	NotReady Syndrome = 0x20
	NAK      Syndrome = 0x60

	// NoCredits is an ACK that gives no count.
	NoCredits = ACK | codeMask

	codeMask = 0x1f
)

// The NAKs. All but the first end the connection.
const (
	SequenceError Syndrome = NAK + iota
	InvalidRequest
	AccessError
	OperationError
)

// Kind returns ACK, NotReady, NAK, or a reserved value.
func (s Syndrome) Kind() Syndrome { return s & 0x60 }

// rung returns the nth of 0, 1, 2, 3, 4, 6, 8, 12, 16 ..., in which both credits and delays are counted.
func rung(n Syndrome) int {
	if n < 2 {
		return int(n)
	}
	return (2 + int(n&1)) << (n/2 - 1)
}

// Credits returns an ACK with the largest count that is at most n.
func Credits(n int) Syndrome {
	if n < 2 {
		return Syndrome(max(n, 0))
	}
	shift := bits.Len(uint(n)) - 2
	return Syndrome(min(2*shift+n>>shift, codeMask-1))
}

// Credits returns the count of an ACK, if it has one.
func (s Syndrome) Credits() (n int, ok bool) { return rung(s & codeMask), s < NoCredits }

// Delay returns the time that NotReady asks for.
func (s Syndrome) Delay() time.Duration {
	code := s & codeMask
	if code == 0 {
		code = 32
	}
	return time.Duration(rung(code)) * 10 * time.Microsecond
}

// String describes the syndrome.
func (s Syndrome) String() string {
	switch {
	case s.Kind() == ACK:
		return "ACK"
	case s.Kind() == NotReady:
		return "receiver not ready"
	case s >= SequenceError && s <= OperationError:
		return [...]string{"sequence error", "invalid request", "remote access error", "remote operational error"}[s-NAK]
	}
	return "syndrome " + strconv.Itoa(int(s))
}
