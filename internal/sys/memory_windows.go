package sys

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// SharedMemory is private memory outside Go's heap, since Darter shares none on this system. Its
// owner closes it once, after the last access.
type SharedMemory struct{ bytes []byte }

// NewSharedMemory returns size zeroed bytes. Windows refuses more than memory and the paging file can hold.
func NewSharedMemory(_ string, size int) (*SharedMemory, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, fmt.Errorf("%d bytes don't fit in this host's memory and paging file: %w", size, err)
	}
	return &SharedMemory{unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)}, nil
}

// Bytes returns the memory, which is valid until Close.
func (m *SharedMemory) Bytes() []byte { return m.bytes }

// Close frees the memory.
func (m *SharedMemory) Close() error {
	return os.NewSyscallError("VirtualFree", windows.VirtualFree(uintptr(unsafe.Pointer(&m.bytes[0])), 0, windows.MEM_RELEASE))
}
