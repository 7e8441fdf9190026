package sys

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// maxCores is the most that Linux can be built for. It refuses a set without room for all that could be plugged in.
const maxCores = 8192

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
	before, err := affinity()
	if err != nil {
		return nil, err
	}
	if core < 0 || !before.IsSet(core) {
		return nil, &CoreError{core, coresIn(before)}
	}
	if err := Confine(0, core); err != nil {
		return nil, err
	}
	return func() error {
		err := setAffinity(0, before)
		if err == nil {
			runtime.UnlockOSThread()
		}
		return err
	}, nil
}

// AllowedCores returns those that the calling thread may use, in ascending order and in a new slice.
func AllowedCores() ([]int, error) {
	set, err := affinity()
	return coresIn(set), err
}

// Confine keeps a thread to one core. The thread 0 is the caller's.
func Confine(thread, core int) error {
	only := unix.NewCPUSet(maxCores)
	only.Set(core)
	return setAffinity(thread, only)
}

func affinity() (unix.CPUSetDynamic, error) {
	set := unix.NewCPUSet(maxCores)
	return set, os.NewSyscallError("sched_getaffinity", unix.SchedGetaffinityDynamic(0, set))
}

func setAffinity(thread int, set unix.CPUSetDynamic) error {
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinityDynamic(thread, set))
}

func coresIn(set unix.CPUSetDynamic) (cores []int) {
	for core, count := 0, set.Count(); len(cores) < count; core++ {
		if set.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}
