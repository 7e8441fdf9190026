package main

import (
	"errors"
	"runtime"

	"github.com/darter-rdma/darter/internal/sys"
)

func firstTwoCores() (cores, error) {
	allowed, err := sys.AllowedCores()
	if err != nil {
		return cores{}, err
	}
	if len(allowed) < len(cores{}) {
		return cores{}, errors.New("the comparison needs two CPUs")
	}
	runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))) // for the two players of distance
	return cores(allowed), nil
}

// onCore calls work on a thread confined to cpu. It calls it even if that fails.
func onCore(cpu int, work func()) error {
	unpin, err := sys.PinThread(cpu)
	if work(); err != nil {
		return err
	}
	return unpin() // or programs that this thread starts later would inherit the confinement
}
