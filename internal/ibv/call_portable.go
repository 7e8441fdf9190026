//go:build linux && !noibverbs && (arm64 || (amd64 && purego))

package ibv

import (
	"runtime"

	"github.com/ebitengine/purego"
)

func (f *frame) call() {
	errno := &f.errno
	if f.errnoFrom != 0 {
		// Each thread has its own errno.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		location, _, _ := purego.SyscallN(uintptr(f.errnoFrom))
		errno = at[int32](location)
		*errno = 0
	}
	f.result, _, _ = purego.SyscallN(uintptr(f.fn), f.args[:]...)
	f.errno = *errno
}
