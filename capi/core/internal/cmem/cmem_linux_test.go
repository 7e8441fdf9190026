// The race detector does atomics on a stack of its own, where Go survives no fault.

//go:build !race

package cmem

import (
	"math"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// pages returns the addresses of a writable page, a readable one, a forbidden one, and a readable one again.
func pages(t *testing.T) (writable, readable, forbidden, last uintptr) {
	size := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 4*size, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	if unix.Mprotect(memory[:size], unix.PROT_READ|unix.PROT_WRITE) != nil || unix.Mprotect(memory[2*size:3*size], unix.PROT_NONE) != nil {
		t.Fatal("can't protect the pages")
	}
	return Address(&memory[0]), Address(&memory[size]), Address(&memory[2*size]), Address(&memory[3*size])
}

func TestPointers(t *testing.T) {
	writable, readable, forbidden, _ := pages(t)
	for name, c := range map[string]struct {
		address     uintptr
		read, write bool
	}{
		"null":           {},
		"misaligned":     {address: writable + 4},
		"forbidden":      {address: forbidden},
		"half forbidden": {address: forbidden - 8},
		"at the top":     {address: math.MaxUint &^ 7},
		"read-only":      {address: readable, read: true},
		"half writable":  {address: readable - 8, read: true},
		"writable":       {address: writable, read: true, write: true},
	} {
		p, value := At[[2]uint64](c.address), [2]uint64{1, 2}
		_, sliced := Slice(Member[uint64](p), 2)
		if Readable(p) != c.read || sliced != c.read || Writable(p) != c.write || Store(p, &value) != c.write || c.write && *p != value {
			t.Errorf("%s: want reading %v and writing %v", name, c.read, c.write)
		}
	}
}

func TestRegion(t *testing.T) {
	writable, readable, forbidden, last := pages(t)
	for name, c := range map[string]struct {
		from, to  uintptr
		write, ok bool
	}{
		"writable":           {writable + 1, readable, true, true},
		"readable":           {writable + 1, forbidden, false, true},
		"a byte too long":    {writable, readable + 1, true, false},
		"forbidden, between": {writable, last + 1, false, false},
		"empty":              {writable, writable, false, false},
		"wrapping":           {readable, writable, false, false},
	} {
		b, err := Region(c.from, uint64(c.to-c.from), c.write)
		if (err == nil) != c.ok || c.ok && (Address(&b[0]) != c.from || len(b) != int(c.to-c.from)) {
			t.Errorf("%s: %d bytes, and %v", name, len(b), err)
		}
	}
}
