package sys

import "golang.org/x/sys/unix"

// Yield offers the processor to another thread that is ready to run on it.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
