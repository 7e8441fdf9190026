//go:build !linux && !windows

package cmem

import (
	"fmt"
	"math"
)

// Region returns memory that transfers are to use, or an error if they would fault in it.
func Region(address uintptr, size uint64, writable bool) ([]byte, error) {
	if address < pageSize || size == 0 || size > math.MaxInt || !probe(address, uintptr(size), writable) {
		return nil, fmt.Errorf("%d bytes at %#x aren't all mapped with the rights that are needed", size, address)
	}
	return Trusted(At[byte](address), int(size)), nil
}
