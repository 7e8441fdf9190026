package sys

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestReadOnly(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 3*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }() // nothing depends on it
	if err := unix.Mprotect(memory[page:2*page], unix.PROT_READ); err != nil {
		t.Fatal(err)
	}
	for part, want := range map[[2]int]bool{
		{0, page}: false, {0, page + 1}: true, {page + 1, page + 2}: true,
		{2*page - 1, 3 * page}: true, {2 * page, 3 * page}: false, {0, 3 * page}: true,
	} {
		if got := ReadOnly(memory[part[0]:part[1]]); got != want {
			t.Errorf("the bytes from %d to %d are read-only: %v", part[0], part[1], got)
		}
	}
	if ReadOnly(make([]byte, 1<<20)) || ReadOnly(nil) {
		t.Error("the heap, or nothing, is read-only")
	}
}
