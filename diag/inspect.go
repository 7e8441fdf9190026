package diag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/diag/sysfs"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// InspectOptions configures [Inspect]. The zero value works.
type InspectOptions struct {
	// Sysfs is a directory to read in place of /sys. The directory "proc" beside it then takes
	// the place of /proc, and what those two lack is unknown.
	Sysfs string
	// Interval is the time between two readings of the counters, of which the first becomes
	// [Inventory.Earlier]. With zero there is one reading. A host with no port doesn't wait.
	Interval time.Duration
	// Transports is copied to [Inventory.Transports]. If it is nil, Inspect opens and closes the
	// devices that package darter uses by default.
	Transports []Transport
}

// Inspect describes this host. It needs no privilege, sends nothing, and is safe for concurrent use.
//
// A host without adapters is no error, and neither is a file that can't be read. A driver that
// hangs in a read holds up Inspect until ctx ends, and a goroutine until the read does.
func Inspect(ctx context.Context, options InspectOptions) (*Inventory, error) {
	if options.Interval < 0 {
		return nil, fmt.Errorf("diag: the interval is %v, and can't be negative: %w", options.Interval, verbs.ErrInvalid)
	}
	return whileWanted(ctx, func() (*Inventory, error) { return inspect(ctx, options) })
}

// whileWanted returns the result of read, but doesn't wait for it once ctx has ended.
func whileWanted[T any](ctx context.Context, read func() (*T, error)) (*T, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type result struct {
		value *T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func inspect(ctx context.Context, options InspectOptions) (*Inventory, error) {
	tree, err := openTree(options.Sysfs)
	if err != nil {
		return nil, err
	}
	inventory := tree.inventory()
	if options.Sysfs == "" && inventory.Hostname == "" {
		inventory.Hostname, _ = os.Hostname() // unknown at an error
	}
	inventory.Addresses, _ = hostaddr.Advertisable(netip.Addr{}) // likewise
	if inventory.Transports = slices.Clone(options.Transports); inventory.Transports == nil {
		inventory.Transports = defaultTransports()
	}
	sample := tree.sample()
	if options.Interval > 0 && len(sample.Ports) > 0 {
		select {
		case <-time.After(options.Interval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		inventory.Earlier, sample = sample, tree.sample()
	}
	inventory.setCounters(sample)
	return inventory, nil
}

// CounterOptions configures [ReadCounters]. It is a plain value, and the zero value works.
type CounterOptions struct {
	// Sysfs is a directory to read in place of /sys.
	Sysfs string
}

// ReadCounters reads only this host's counters, and is otherwise like [Inspect].
func ReadCounters(ctx context.Context, options CounterOptions) (*Sample, error) {
	return whileWanted(ctx, func() (*Sample, error) {
		tree, err := openTree(options.Sysfs)
		if err != nil {
			return nil, err
		}
		return tree.sample(), nil
	})
}

// A kernelTree is a host's /sys and /proc.
type kernelTree struct {
	sys, proc sysfs.Dir
	adapters  []string
}

func openTree(root string) (kernelTree, error) {
	if root == "" && runtime.GOOS != "linux" {
		return kernelTree{}, fmt.Errorf("diag: only Linux has sysfs; ask an agent on a Linux host: %w", errors.ErrUnsupported)
	}
	sys := sysfs.Dir(cmp.Or(root, "/sys"))
	tree := kernelTree{sys: sys, proc: sysfs.Dir(filepath.Join(string(sys), "..", "proc"))}
	if root != "" {
		// A mistyped path must not pass for a healthy host without adapters.
		if _, err := sys.Names(); err != nil {
			return tree, fmt.Errorf("can't read sysfs: %w; name the directory that stands for /sys", err)
		}
		if !sys.Has("class") {
			return tree, fmt.Errorf("%s has no directory \"class\"; name the one that stands for /sys", root)
		}
	}
	names, err := sys.Sub("class", "infiniband").Names()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return tree, fmt.Errorf("can't list the adapters: %w", err)
	}
	tree.adapters = slices.DeleteFunc(names, func(name string) bool { return tree.adapterDir(name).Resolve() == "" })
	return tree, nil
}

func (t kernelTree) inventory() *Inventory {
	kernel := t.proc.Sub("sys", "kernel")
	inventory := &Inventory{
		SchemaVersion: SchemaVersion,
		Hostname:      kernel.Text("hostname"),
		Kernel:        kernel.Text("osrelease"),
		BootID:        kernel.Text("random/boot_id"),
		CPUs:          t.sys.CPUList("devices/system/cpu/online"),
		DarterVersion: moduleVersion(),
		Adapters:      []Adapter{},
	}
	if limit, ok := sysfs.LockedMemory(t.proc.Table("self/limits")); ok {
		inventory.LockedMemory = &limit
	}
	if sysfs.LocksFreely(t.proc.Table("self/status"), t.proc.Text("self/uid_map")) {
		inventory.LockedMemory = new(int64(-1))
	}
	networks := sysfs.Networks(t.proc.Table("net/route"))
	for _, name := range t.adapters {
		inventory.Adapters = append(inventory.Adapters, t.adapter(name, inventory.Kernel, networks))
	}
	return inventory
}

func (n *Inventory) setCounters(sample *Sample) {
	n.Time = sample.Time
	readings := sample.byPort()
	for _, a := range n.Adapters {
		for i := range a.Ports {
			port := &a.Ports[i]
			r := readings[portName{a.Name, port.Number}]
			port.Counters, port.VendorCounters, port.InterfaceCounters = r.Standard, r.Vendor, r.Interface
		}
	}
}

func defaultTransports() []Transport {
	try := func(name string, device *verbs.Device, err error) Transport {
		if err == nil {
			err = device.Close()
		}
		if err != nil {
			return Transport{Name: name, Reason: err.Error()}
		}
		return Transport{Name: name, Usable: true}
	}
	local, localErr := shm.Open(shm.Options{})
	tcp, tcpErr := iwarp.Open(iwarp.Options{})
	return []Transport{try("shm", local, localErr), try("iwarp", tcp, tcpErr)}
}

// moduleVersion is Darter's, also within another program.
var moduleVersion = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/darter-rdma/darter" {
				return module.Version
			}
		}
	}
	return ""
})
