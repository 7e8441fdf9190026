package rig

import (
	"runtime"
	"syscall"
	"testing"
)

// AsOldKernel runs work on a thread to which Linux gives its release as 2.6. Work must not end the test.
func AsOldKernel(t *testing.T, work func()) {
	t.Helper()
	const reportVersion26 = 0x20000 // UNAME26
	done := make(chan syscall.Errno)
	go func() {
		runtime.LockOSThread() // for good, since the thread keeps its personality
		_, _, errno := syscall.Syscall(syscall.SYS_PERSONALITY, reportVersion26, 0, 0)
		if errno == 0 {
			work()
		}
		done <- errno
	}()
	if errno := <-done; errno != 0 {
		Lacking(t, "personalities", errno)
	}
}
