//go:build unix

package darter_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// mapMemory returns bytes that are neither on the heap nor from Alloc, and that outlive the
// nodes opened after it.
func mapMemory(t testing.TB, n int) []byte {
	memory, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, unix.Munmap(memory)) })
	return memory
}

func makeReadOnly(t *testing.T, pages []byte) { rig.Check(t, unix.Mprotect(pages, unix.PROT_READ)) }
