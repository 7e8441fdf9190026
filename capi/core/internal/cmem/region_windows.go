package cmem

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	writablePages = windows.PAGE_READWRITE | windows.PAGE_WRITECOPY | windows.PAGE_EXECUTE_READWRITE | windows.PAGE_EXECUTE_WRITECOPY
	readablePages = writablePages | windows.PAGE_READONLY | windows.PAGE_EXECUTE_READ
)

// Region returns memory that transfers are to use, or an error if they would fault in it. It asks the system, and so raises
// no exception for the program's handlers to see.
func Region(address uintptr, size uint64, writable bool) ([]byte, error) {
	end := address + uintptr(size)
	if address < pageSize || size == 0 || size > math.MaxInt || end < address {
		return nil, fmt.Errorf("%d bytes at %#x are no range of memory", size, address)
	}
	var rights uint32 = readablePages
	if writable {
		rights = writablePages
	}
	var pages windows.MemoryBasicInformation
	for at := address; at < end; at = pages.BaseAddress + pages.RegionSize {
		err := windows.VirtualQuery(at, &pages, unsafe.Sizeof(pages))
		if err != nil || pages.State != windows.MEM_COMMIT || pages.Protect&rights == 0 || pages.Protect&windows.PAGE_GUARD != 0 {
			return nil, fmt.Errorf("of %d bytes at %#x, those from %#x on aren't committed with the rights that are needed", size, address, at)
		}
	}
	return Trusted(At[byte](address), int(size)), nil
}
