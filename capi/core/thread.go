//go:build cgo && linux

package main

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
import "C"

// adoptThread makes room for the program's signal handlers on the stack that the calling thread uses in Go. The
// thread keeps one goroutine for all its calls, and the core is built so that no stack shrinks.
//
//export adoptThread
func adoptThread() { growStack(false) }

// growStack has a frame that takes a stack to 256 KiB. It leaves the pages alone unless asked, so they cost no memory.
//
//go:noinline
func growStack(touch bool) {
	if touch {
		var first, second [80 << 10]byte // one array of that size would go to the heap
		keep(first[:], second[:])
	}
}

//go:noinline
func keep(_, _ []byte) {}
