package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// CheckCPU returns an error unless this process may run on cpu.
func CheckCPU(cpu int) error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return os.NewSyscallError("sched_getaffinity", err)
	}
	if cpu < 0 || !allowed.IsSet(cpu) {
		return fmt.Errorf("this process can't run on CPU %d; taskset -cp $$ lists those that it can", cpu)
	}
	return nil
}

// Pin confines all of this process's threads, present and future, to cpu.
//
// It also fixes GOMAXPROCS at 2. The runtime would otherwise lower it to 1 in the
// middle of some run, and a polling loop would then keep every other goroutine,
// the device's included, waiting for 10 ms at a time.
func Pin(cpu int) error {
	runtime.GOMAXPROCS(2)
	var only unix.CPUSet
	only.Set(cpu)
	// A thread that isn't pinned yet can start another, so look until none is new.
	pinned := make(map[int]bool)
	for before := -1; len(pinned) > before; {
		before = len(pinned)
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return fmt.Errorf("pin to CPU %d: %w", cpu, err)
		}
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err == nil {
				err = unix.SchedSetaffinity(id, &only)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pin to CPU %d: %w", cpu, err)
			}
			pinned[id] = true
		}
	}
	return nil
}

// dieWithParent ends even a child that is stopped, and can't see its input close.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
