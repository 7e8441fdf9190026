package sys

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// ReadOnly reports whether any of b is known to lie in a mapping that can't be written.
func ReadOnly(b []byte) bool {
	const writable = windows.PAGE_READWRITE | windows.PAGE_WRITECOPY | windows.PAGE_EXECUTE_READWRITE | windows.PAGE_EXECUTE_WRITECOPY
	var run windows.MemoryBasicInformation // of pages that are alike
	for at := uintptr(Address(b)); at < uintptr(Address(b))+uintptr(len(b)); at = run.BaseAddress + run.RegionSize {
		if windows.VirtualQuery(at, &run, unsafe.Sizeof(run)) != nil {
			return false
		}
		if run.Protect&writable == 0 {
			return true
		}
	}
	return false
}
