package sys

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// PinThread locks the calling goroutine to its thread, and confines that to one of the cores that
// it may use now. The same goroutine must call unpin. If that fails, it stays locked, so that no
// other inherits the thread.
func PinThread(core int) (unpin func() error, err error) {
	runtime.LockOSThread()
	defer func() {
		if err != nil {
			runtime.UnlockOSThread()
		}
	}()
	var before, only unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	if core < 0 || !before.IsSet(core) {
		return nil, &CoreError{core, coresIn(&before)}
	}
	only.Set(core)
	if err := setAffinity(&only); err != nil {
		return nil, err
	}
	return func() error {
		err := setAffinity(&before)
		if err == nil {
			runtime.UnlockOSThread()
		}
		return err
	}, nil
}

func setAffinity(set *unix.CPUSet) error {
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, set))
}

func coresIn(set *unix.CPUSet) (cores []int) {
	for core, count := 0, set.Count(); len(cores) < count; core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}
