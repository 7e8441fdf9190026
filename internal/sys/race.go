//go:build race

package sys

import (
	"runtime"
	"unsafe"
)

// The race detector sees no order in raw system calls or in mapped memory, so the transports tell it.
// As for the descriptors of package syscall, one word stands for every connection.
var traffic int64

// NoteDeparture comes before a peer is given bytes or an acknowledgement. Any goroutine may call it.
func NoteDeparture() { runtime.RaceReleaseMerge(unsafe.Pointer(&traffic)) }

// NoteArrival comes after something from a peer has been found, and orders the caller after every
// earlier departure. Any goroutine may call it.
func NoteArrival() { runtime.RaceAcquire(unsafe.Pointer(&traffic)) }
