// Package sysfs reads the one-value files of /sys and /proc, and parses the kernel's formats.
//
// Drivers leave files out, refuse reads, and print text in place of numbers. So each value is
// read alone, and one that is bad is unknown while the rest stand. Everything here is safe
// for concurrent use.
package sysfs

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	maxText    = 256      // bytes of one value
	maxTable   = 64 << 10 // bytes of a file with many lines
	maxEntries = 4096     // names in a directory
)

// A Dir is the path of a directory, which may be absent.
type Dir string

// Sub returns a directory within d.
func (d Dir) Sub(names ...string) Dir { return Dir(filepath.Join(string(d), filepath.Join(names...))) }

// Has reports whether d has an entry of that name, even a link that leads nowhere.
func (d Dir) Has(name string) bool {
	_, err := os.Lstat(string(d.Sub(name)))
	return err == nil
}

// Resolve follows links. It returns "" if they lead nowhere.
func (d Dir) Resolve() Dir {
	path, _ := filepath.EvalSymlinks(string(d)) // "" at an error
	return Dir(path)
}

// Link returns the last element of a link's target, or "".
func (d Dir) Link(name string) string {
	target, err := os.Readlink(string(d.Sub(name)))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// Names returns the sorted names of d's entries, of which it takes up to 4096.
func (d Dir) Names() ([]string, error) {
	dir, err := os.OpenFile(string(d), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	return names[:min(len(names), maxEntries)], err
}

// Numbers returns the entries of d whose names are numbers, in order.
func (d Dir) Numbers() []int {
	names, _ := d.Names() // what can't be listed is unknown
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && n >= 0 && strconv.Itoa(n) == name {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// Text returns up to 256 bytes of a file as valid UTF-8, without the space around them, or "".
func (d Dir) Text(name string) string {
	var buffer [maxText]byte
	return strings.ToValidUTF8(strings.TrimSpace(d.read(name, buffer[:])), "\uFFFD")
}

// Table returns up to 64 KiB of a file, or "".
func (d Dir) Table(name string) string { return d.read(name, make([]byte, maxTable)) }

// CPUList returns a file's list of cores, or "" if it holds something else.
func (d Dir) CPUList(name string) string {
	var buffer [4096]byte // where nodes take turns, the list names every core
	if list := strings.TrimSpace(d.read(name, buffer[:])); ParseCPUs(list) != nil {
		return list
	}
	return ""
}

// Uint returns a file's number, which is decimal or starts with 0x, and whether it has one that
// fits in so many bits. If not, the number is zero.
func (d Dir) Uint(name string, bits int) (uint64, bool) { return parseUint(d.Text(name), bits) }

func parseUint(digits string, bits int) (uint64, bool) {
	base := 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, bits)
	if err != nil {
		return 0, false
	}
	return n, true
}

// Int returns a file's number, or zero if it has none from 0 to 2³¹-1.
func (d Dir) Int(name string) int {
	n, _ := d.Uint(name, 31)
	return int(n)
}

// read bypasses os.File, which would wait for ever in the poller if a driver answered EAGAIN.
func (d Dir) read(name string, buffer []byte) string {
	fd, err := syscall.Open(string(d.Sub(name)), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	filled := 0
	for filled < len(buffer) {
		n, err := syscall.Read(fd, buffer[filled:])
		if err != nil {
			return ""
		}
		if n == 0 {
			break
		}
		filled += n
	}
	return string(buffer[:filled])
}
