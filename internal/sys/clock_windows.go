package sys

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	performanceCounter = kernel32.NewProc("QueryPerformanceCounter")
	ticksPerSecond     = queryCounter(kernel32.NewProc("QueryPerformanceFrequency"))
	epoch              = queryCounter(performanceCounter)
)

func queryCounter(call *windows.LazyProc) (value int64) {
	_, _, _ = syscall.SyscallN(call.Addr(), uintptr(unsafe.Pointer(&value))) // neither can fail
	return value
}

// Elapsed returns the time since the program started, to within a microsecond or better. Package time
// moves in steps of up to 16 ms here, which is longer than any spin or lease.
func Elapsed() time.Duration {
	ticks := queryCounter(performanceCounter) - epoch
	const second = int64(time.Second)
	return time.Duration(ticks/ticksPerSecond*second + ticks%ticksPerSecond*second/ticksPerSecond)
}
