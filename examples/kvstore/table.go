package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
	"iter"
)

// The table is an array of slots, with linear probing. A slot is:
//
//	checksum (8 bytes) | key length (1) | value length (1) | key | value | zeros
//
// A get can overlap an update, and return any mix of old and new bytes, copied in
// any order. So it takes a checksum of the whole slot to tell; a version number at
// each end would not.
const (
	slotCount = 1024
	slotSize  = 256
	headSize  = 10
	maxEntry  = slotSize - headSize // bytes of key and value together
)

var (
	errTorn     = errors.New("the slot's checksum is wrong")
	errNotFound = errors.New("no such key")
	errFull     = fmt.Errorf("the store already has %d keys", slotCount)

	crcTable = crc64.MakeTable(crc64.ECMA)
)

// An entry is the content of a slot. A free slot has an empty key.
type entry struct{ key, value string }

type slot [slotSize]byte

// encode needs an entry of at most maxEntry bytes.
func (e entry) encode() (s slot) {
	s[8], s[9] = byte(len(e.key)), byte(len(e.value))
	copy(s[headSize:], e.key+e.value)
	binary.LittleEndian.PutUint64(s[:], crc64.Checksum(s[8:], crcTable))
	return s
}

func (s *slot) decode() (entry, error) {
	keyEnd := headSize + int(s[8])
	end := keyEnd + int(s[9])
	if end > slotSize || binary.LittleEndian.Uint64(s[:]) != crc64.Checksum(s[8:], crcTable) {
		return entry{}, errTorn
	}
	return entry{key: string(s[headSize:keyEnd]), value: string(s[keyEnd:end])}, nil
}

// offsets yields the places where key may be, in order. Keys never move or go away,
// so a key that is not before the first free slot is not in the table.
func offsets(key string) iter.Seq[int] {
	home := int(crc64.Checksum([]byte(key), crcTable) % slotCount)
	return func(yield func(int) bool) {
		for i := range slotCount {
			if !yield((home + i) % slotCount * slotSize) {
				return
			}
		}
	}
}
