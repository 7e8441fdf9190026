package main

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

func firstTwoCores() (cores, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return cores{}, os.NewSyscallError("sched_getaffinity", err)
	}
	if allowed.Count() < len(cores{}) {
		return cores{}, errors.New("the comparison needs two CPUs")
	}
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))) // for the two players of distance
	var found cores
	for cpu, n := 0, 0; n < len(found); cpu++ {
		if allowed.IsSet(cpu) {
			found[n] = cpu
			n++
		}
	}
	return found, nil
}

// onCore calls work on a thread confined to cpu. It calls it even if that fails.
func onCore(cpu int, work func()) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, only unix.CPUSet
	only.Set(cpu)
	err := errors.Join(unix.SchedGetaffinity(0, &before), unix.SchedSetaffinity(0, &only))
	work()
	// Programs that this thread starts later would inherit the confinement.
	return os.NewSyscallError("sched_setaffinity", errors.Join(err, unix.SchedSetaffinity(0, &before)))
}
