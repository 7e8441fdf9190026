package cmem

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// Region returns memory that transfers are to use, or an error if they would fault in it. Like an adapter, it makes the pages present.
func Region(address uintptr, size uint64, writable bool) ([]byte, error) {
	if address < pageSize || size == 0 || size > math.MaxInt || address+uintptr(size) < address {
		return nil, fmt.Errorf("%d bytes at %#x are no range of memory", size, address)
	}
	start := address &^ uintptr(os.Getpagesize()-1)
	length, advice := address+uintptr(size)-start, uintptr(unix.MADV_POPULATE_READ)
	if writable {
		advice = unix.MADV_POPULATE_WRITE
	}
	// This finds a hole before any page has been made.
	_, _, errno := unix.Syscall(unix.SYS_MSYNC, start, length, unix.MS_ASYNC)
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_MADVISE, start, length, advice)
	}
	// Linux before 5.14 lacks the advice.
	if errors.Is(errno, unix.EINVAL) && probe(address, uintptr(size), writable) {
		errno = 0
	}
	if errno != 0 {
		return nil, fmt.Errorf("%d bytes at %#x aren't all mapped with the rights that the privileges need: %w", size, address, errno)
	}
	return Trusted(At[byte](address), int(size)), nil
}
