// Package shape is the codec of package object. It splits a value into a head, which is sent,
// and large members, which the receiver reads. It does no I/O of its own.
//
// # The head
//
//	"DOBJ" | version | byte order, 'l' or 'b' | u16 length | description | u32 lent | value | places
//
// A u16, u32 or u64 is little-endian, and a count is an unsigned varint. Only the value's numbers
// are in the sender's byte order. A place is a u64 address and a u32 key.
//
// # The description
//
// It is a series of nodes, of which the first is the value's type. A node starts with its kind.
// It refers to another by that one's offset, a u16, so a recursive type refers back.
//
//	bool, number          size, one byte
//	string, binary, text  nothing
//	pointer, slice        element
//	array                 count, element
//	map                   key, element
//	struct                layout, count of fields, and for each: count, name, offset, type
//
// A type is raw if it has no pointers, no skipped data and nothing that marshals itself. The
// layout of a raw struct is its size plus one. That of another is 0, as are its fields' offsets.
//
// # The value
//
//	raw                   its memory
//	string, binary, text  count, bytes
//	pointer               0 for nil; or 1, element
//	slice                 0 for nil; or count plus one, elements
//	map                   0 for nil; or count plus one, and keys and elements by turns
//	array, struct         its elements or fields; a struct without any is one 0
//
// A raw value, the elements of a slice of those, or a string's bytes are a large member if they
// come to [Threshold] bytes. The first large members, as many as are lent, are left out, and have
// a place each instead.
package shape

import (
	"errors"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// Version is that of the format.
	Version = 1
	// Threshold is the size of the smallest large member.
	Threshold = 32 << 10
	// MaxHead is the length of the longest head.
	MaxHead = 256 << 20
	// MaxDepth is how deep a value can be nested, counting each level that is neither raw nor a string.
	MaxDepth = 100_000
	// MaxDescription is the length of the longest description.
	MaxDescription = 1<<16 - 1
	// MaxText is the length of the longest text form. Parsing one may take quadratic time.
	MaxText = 1 << 20
)

const (
	magic     = "DOBJ"
	placeSize = 12
	// maxPooled is the capacity of the largest buffer that is kept for another head.
	maxPooled = 1 << 20
)

// The kinds of error, which package object exports.
var (
	ErrType       = errors.New("wrong type")
	ErrUnsendable = errors.New("can't be sent")
)

// Those that package darter exports.
var (
	errInvalid  = verbs.ErrInvalid
	errLimit    = verbs.ErrLimit
	errProtocol = handshake.ErrProtocol
	errVersion  = handshake.ErrVersion
)
