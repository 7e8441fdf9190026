package sys

import "syscall"

var switchToThread = kernel32.NewProc("SwitchToThread")

// Yield offers the processor to another thread that is ready to run on it.
func Yield() { _, _, _ = syscall.SyscallN(switchToThread.Addr()) }
