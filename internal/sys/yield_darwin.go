package sys

import "runtime"

// Yield offers the processor to another goroutine. Offering it to another thread would take C.
func Yield() { runtime.Gosched() }
