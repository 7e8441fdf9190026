package sys

import (
	"math/bits"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	getProcessAffinity = kernel32.NewProc("GetProcessAffinityMask")
	setProcessAffinity = kernel32.NewProc("SetProcessAffinityMask")
	setThreadAffinity  = kernel32.NewProc("SetThreadAffinityMask")
)

// PinThread locks the calling goroutine to its thread, and confines that to one of the cores that
// the process may use in its processor group. The same goroutine must call unpin. If that fails, it
// stays locked, so that no other inherits the thread.
func PinThread(core int) (unpin func() error, err error) {
	var allowed, all uintptr
	if ok, _, errno := syscall.SyscallN(getProcessAffinity.Addr(), uintptr(windows.CurrentProcess()),
		uintptr(unsafe.Pointer(&allowed)), uintptr(unsafe.Pointer(&all))); uint32(ok) == 0 {
		return nil, os.NewSyscallError(getProcessAffinity.Name, errno)
	}
	if core < 0 || allowed>>core&1 == 0 {
		return nil, &CoreError{core, coresIn(allowed)}
	}
	runtime.LockOSThread()
	before, err := swapAffinity(1 << core)
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return func() error {
		_, err := swapAffinity(before)
		if err == nil {
			runtime.UnlockOSThread()
		}
		return err
	}, nil
}

// PinProcess confines all threads, present and future, to one core. Children inherit that.
func PinProcess(core int) error {
	if ok, _, errno := syscall.SyscallN(setProcessAffinity.Addr(), uintptr(windows.CurrentProcess()), 1<<uint(core)); uint32(ok) == 0 {
		return os.NewSyscallError(setProcessAffinity.Name, errno)
	}
	return nil
}

func swapAffinity(mask uintptr) (before uintptr, _ error) {
	before, _, errno := syscall.SyscallN(setThreadAffinity.Addr(), uintptr(windows.CurrentThread()), mask)
	if before == 0 {
		return 0, os.NewSyscallError(setThreadAffinity.Name, errno)
	}
	return before, nil
}

func coresIn(mask uintptr) (cores []int) {
	for ; mask != 0; mask &= mask - 1 {
		cores = append(cores, bits.TrailingZeros(uint(mask)))
	}
	return cores
}
