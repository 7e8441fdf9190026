package bench

import (
	"fmt"
	"os/exec"
	"runtime"

	"github.com/darter-rdma/darter/internal/sys"
)

// CheckCPU returns an error unless this process may run on cpu.
func CheckCPU(cpu int) error {
	unpin, err := sys.PinThread(cpu)
	if err != nil {
		return err
	}
	return unpin()
}

// Pin confines all of this process's threads, present and future, to cpu. It also fixes GOMAXPROCS
// at 2, as on Linux.
func Pin(cpu int) error {
	runtime.GOMAXPROCS(2)
	if err := sys.PinProcess(cpu); err != nil {
		return fmt.Errorf("pin to CPU %d: %w", cpu, err)
	}
	return nil
}

// dieWithParent leaves it to the child to see its input close.
func dieWithParent(*exec.Cmd) {}
