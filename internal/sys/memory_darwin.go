package sys

import "golang.org/x/sys/unix"

// SharedMemory is private memory outside Go's heap, since Darter shares none on this system. Its
// owner closes it once, after the last access.
type SharedMemory struct{ bytes []byte }

// NewSharedMemory returns size zeroed bytes.
func NewSharedMemory(_ string, size int) (*SharedMemory, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, callError("mmap", err)
	}
	return &SharedMemory{bytes}, nil
}

// Bytes returns the memory, which is valid until Close.
func (m *SharedMemory) Bytes() []byte { return m.bytes }

// Close unmaps the memory.
func (m *SharedMemory) Close() error { return callError("munmap", unix.Munmap(m.bytes)) }
