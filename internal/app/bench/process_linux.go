package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"github.com/darter-rdma/darter/internal/sys"
)

// CheckCPU returns an error unless this process may run on cpu.
func CheckCPU(cpu int) error {
	allowed, err := sys.AllowedCores()
	if err != nil {
		return err
	}
	if !slices.Contains(allowed, cpu) {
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
				err = sys.Confine(id, cpu)
			}
			if err != nil && !errors.Is(err, syscall.ESRCH) {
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
