// Package sysfstest writes the /sys and /proc of made-up hosts, healthy or with planted faults.
// It serves Darter's own tests.
package sysfstest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A host's adapters have one port each, and each lies on a NUMA node of its own.
const (
	InfiniBand = "mlx5_0" // 200 Gb/s
	RoCE       = "mlx5_1" // 100 Gb/s
)

// A Tree is one host's files, which last as long as its test. It is safe for concurrent use, and
// a reader never sees a file half written. An error fails the test.
type Tree struct {
	// Sysfs is the directory that stands for /sys.
	Sysfs string
	// Hostname is "node001" for host 0, and so on.
	Hostname string

	t    testing.TB
	root string
	mu   sync.Mutex
}

// Write replaces a file, whose path starts with "sys/" or "proc/", with a line.
func (t *Tree) Write(path, line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replace(path, line)
}

// Remove removes a file or a directory.
func (t *Tree) Remove(path string) { t.check(os.RemoveAll(t.Path(path))) }

// Path returns where a file is.
func (t *Tree) Path(path string) string { return filepath.Join(t.root, path) }

// AdapterFile returns the path of a file of an adapter, for [Tree.Write].
func AdapterFile(adapter, name string) string { return "sys/class/infiniband/" + adapter + "/" + name }

// PortFile returns that of a file of its port.
func PortFile(adapter, name string) string { return AdapterFile(adapter, "ports/1/"+name) }

// Add raises a counter, such as "counters/symbol_error".
func (t *Tree) Add(adapter, counter string, n uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	text, err := os.ReadFile(t.Path(PortFile(adapter, counter)))
	t.check(err)
	value, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	t.check(err)
	t.replace(PortFile(adapter, counter), fmt.Sprint(value+n))
}

// Transfer counts bytes, in whole words, and a packet for each 4 KiB.
func (t *Tree) Transfer(adapter string, sent, received uint64) {
	t.Add(adapter, "counters/port_xmit_data", sent/4)
	t.Add(adapter, "counters/port_rcv_data", received/4)
	t.Add(adapter, "counters/port_xmit_packets", sent/4096)
	t.Add(adapter, "counters/port_rcv_packets", received/4096)
}

func (t *Tree) replace(path, line string) {
	t.create(map[string]string{"next": line})
	t.check(os.MkdirAll(filepath.Dir(t.Path(path)), 0o755))
	t.check(os.Rename(t.Path("next"), t.Path(path)))
}

func (t *Tree) create(files map[string]string) {
	for path, line := range files {
		t.check(os.MkdirAll(filepath.Dir(t.Path(path)), 0o755))
		t.check(os.WriteFile(t.Path(path), []byte(line+"\n"), 0o644))
	}
}

// link is relative, as the kernel's are.
func (t *Tree) link(path, target string) {
	dir := filepath.Dir(t.Path(path))
	relative, err := filepath.Rel(dir, t.Path(target))
	t.check(err)
	t.check(os.MkdirAll(dir, 0o755))
	t.check(os.Symlink(relative, t.Path(path)))
}

func (t *Tree) check(err error) {
	if err != nil {
		t.t.Errorf("the tree of %s: %v", t.Hostname, err)
	}
}
