//go:build !linux

package sys

// SharedMemory is plain memory on systems where Darter shares none. It is safe
// for concurrent use.
type SharedMemory struct{ bytes []byte }

// NewSharedMemory returns size zeroed bytes.
func NewSharedMemory(_ string, size int) (*SharedMemory, error) {
	return &SharedMemory{make([]byte, size)}, nil
}

// Bytes returns the memory.
func (m *SharedMemory) Bytes() []byte { return m.bytes }

// Close leaves the memory to the garbage collector.
func (m *SharedMemory) Close() error { return nil }
