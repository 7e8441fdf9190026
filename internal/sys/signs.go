package sys

import (
	"encoding/binary"
	"sync/atomic"
	"time"
	"unsafe"
)

// The most words and sockets in [Signs].
const (
	MaxSignWords   = 512
	MaxSignSockets = 16
)

// Signs say how to tell, without running any Go, that a poll may find something: a word has
// changed, a socket is ready, or a time has passed. They belong to one goroutine.
type Signs struct {
	Words   []SignWord
	Sockets []SignSocket
	// Within is that time, unless it is zero.
	Within time.Duration
	// Busy means that the next poll is due at once, and the other fields mean nothing.
	Busy bool
}

// A SignWord is a word, and the value that it has while there is no news.
type SignWord struct {
	Word  *atomic.Uint32
	Value uint32
}

// A SignSocket is a descriptor, and the events of poll(2) that are news.
type SignSocket struct {
	FD     int32
	Events int16
}

// Reset empties the signs, and keeps their room.
func (s *Signs) Reset() { s.Words, s.Sockets, s.Within, s.Busy = s.Words[:0], s.Sockets[:0], 0, false }

// Expect adds a word.
func (s *Signs) Expect(word *atomic.Uint32, value uint32) {
	if len(s.Words) == MaxSignWords {
		s.Busy = true
		return
	}
	s.Words = append(s.Words, SignWord{word, value})
}

// ExpectLow adds the low half of a long word, which every change must reach.
func (s *Signs) ExpectLow(word *atomic.Uint64, value uint64) {
	low := 0
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		low = 1
	}
	s.Expect(&(*[2]atomic.Uint32)(unsafe.Pointer(word))[low], uint32(value))
}

// Expire has the signs hold for no longer than left.
func (s *Signs) Expire(left time.Duration) {
	if left <= 0 {
		s.Busy = true
	} else if s.Within == 0 || left < s.Within {
		s.Within = left
	}
}
