package bench

import (
	"errors"
	"os/exec"
)

var errNoPinning = errors.New("pinning to a CPU needs Linux or Windows; leave out --cpus")

// CheckCPU returns an error: macOS can't pin a process.
func CheckCPU(int) error { return errNoPinning }

// Pin returns an error: macOS can't pin a process.
func Pin(int) error { return errNoPinning }

// dieWithParent leaves it to the child to see its input close.
func dieWithParent(*exec.Cmd) {}
