package sys

import (
	"bufio"
	"encoding/binary"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A ProcessMemory is the address space of another process. Unlike a PID, it can't come to mean another: writes fail
// once that process has ended, or has called exec. It belongs to one goroutine.
type ProcessMemory struct{ fd int }

// KernelStoresInOrder reports whether [ProcessMemory.Write] suits a process that watches its memory. That takes the
// memcpy that Linux has for amd64 with FSRM, a single instruction. Its other one stores the first of two or three bytes
// last, and a word twice, which would undo a watcher's clearing of it.
func KernelStoresInOrder() bool { return runtime.GOARCH == "amd64" && hasFSRM() }

var hasFSRM = sync.OnceValue(func() bool {
	processors, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return false
	}
	defer func() { _ = processors.Close() }() // it was only read
	for lines := bufio.NewScanner(processors); lines.Scan(); {
		if flags, ok := strings.CutPrefix(lines.Text(), "flags"); ok {
			return slices.Contains(strings.Fields(flags), "fsrm")
		}
	}
	return false
})

// OpenMemory opens the process's memory for writing, if it has the nonce. The caller must close it.
func (p *Process) OpenMemory() (*ProcessMemory, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(p.PID)+"/mem", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, callError("open a process's memory", err)
	}
	var nonce [8]byte
	if n, _ := unix.Pread(fd, nonce[:], int64(p.NonceAddr)); n != len(nonce) || binary.NativeEndian.Uint64(nonce[:]) != p.Nonce {
		CloseFD(fd)
		return nil, unix.ESRCH
	}
	return &ProcessMemory{fd}, nil
}

// Close releases the descriptor.
func (m *ProcessMemory) Close() { CloseFD(m.fd) }
