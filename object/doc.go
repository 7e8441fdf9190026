// Package object sends Go values between the peers of package darter, without copying their large
// members.
//
// [Send] sends one message, which has the value's shape and its small members, and says where the
// large ones lie. [Recv] builds a new value, and reads those by RDMA straight into it. A large
// member is a string, or a slice, array or struct without pointers, of at least 32 KiB.
//
// # Types
//
// A value can have bools, numbers, strings, structs, arrays, slices, maps and pointers. Nil and
// empty stay distinct. A type with methods of its own to marshal and unmarshal itself, as package
// encoding or encoding/gob defines them, travels in its binary form, or else gob's, or else as text.
//
// Channels, functions, interfaces, uintptr, unsafe.Pointer and unexported fields are refused. A
// field that is named _ or tagged `object:"-"` is left out, and arrives as zero.
//
// The types at the two ends must have the same structure, with the same fields in the same order.
// What the types are called doesn't matter.
//
// # Safety
//
// A receiver can read nothing but the large members of the value, and only until Send returns. A
// sender's bytes never land on a pointer, and [Options.MaxBytes] bounds what it can make the
// receiver allocate.
//
// All functions are safe for concurrent use. docs/objects.md is the manual.
package object

import "github.com/darter-rdma/darter/internal/shape"

// The kinds of error that this package adds to those of package darter. Test for them with
// errors.Is; the error's text names the field and the cause.
var (
	// ErrType means that a message isn't an object of the type that was asked for.
	ErrType = shape.ErrType
	// ErrUnsendable means that a type has a part that can't be sent, or that a value is cyclic or
	// failed to marshal itself.
	ErrUnsendable = shape.ErrUnsendable
)
