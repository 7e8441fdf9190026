package darter_test

import (
	"testing"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// mapMemory returns bytes that are neither on the heap nor from Alloc, and that outlive the
// nodes opened after it.
func mapMemory(t testing.TB, n int) []byte {
	memory, err := sys.NewSharedMemory("test", n)
	rig.Check(t, err)
	rig.CloseAtEnd(t, memory)
	return memory.Bytes()
}

func makeReadOnly(t *testing.T, pages []byte) {
	rig.Check(t, windows.VirtualProtect(uintptr(sys.Address(pages)), uintptr(len(pages)), windows.PAGE_READONLY, new(uint32)))
}
