//go:build linux && !noibverbs && !purego

package ibv

import "unsafe"

// cgocall tells the scheduler that the thread is away, and runs fn(frame) on the system's stack.
//
//go:linkname cgocall runtime.cgocall
//go:noescape
func cgocall(fn function, frame unsafe.Pointer) int32

// trampoline is a C function, written in assembly, that carries out a frame.
var trampoline function

func (f *frame) call() { cgocall(trampoline, unsafe.Pointer(f)) }
