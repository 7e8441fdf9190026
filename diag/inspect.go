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
	// [Node.Earlier]. With zero there is one reading. A host with no port doesn't wait.
	Interval time.Duration
	// Transports is copied to [Node.Transports]. If it is nil, Inspect opens and closes the
	// devices that a node has by default.
	Transports []Transport
}

// Inspect describes this host. It needs no privilege, sends nothing, and is safe for concurrent use.
//
// A host without adapters is no error, and neither is a file that can't be read. A driver that
// hangs in a read holds up Inspect until ctx ends, and a goroutine until the read does.
func Inspect(ctx context.Context, options InspectOptions) (*Node, error) {
	if options.Interval < 0 {
		return nil, fmt.Errorf("diag: the interval is %v, and can't be negative: %w", options.Interval, verbs.ErrInvalid)
	}
	type result struct {
		node *Node
		err  error
	}
	done := make(chan result, 1)
	go func() {
		node, err := inspect(ctx, options)
		done <- result{node, err}
	}()
	select {
	case r := <-done:
		return r.node, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func inspect(ctx context.Context, options InspectOptions) (*Node, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	tree, err := openTree(options.Sysfs)
	if err != nil {
		return nil, err
	}
	node := tree.node()
	if options.Sysfs == "" && node.Hostname == "" {
		node.Hostname, _ = os.Hostname() // unknown at an error
	}
	node.Addresses, _ = hostaddr.Advertisable(netip.Addr{}) // likewise
	if node.Transports = slices.Clone(options.Transports); node.Transports == nil {
		node.Transports = defaultTransports()
	}
	sample := tree.sample()
	if options.Interval > 0 && len(sample.Ports) > 0 {
		select {
		case <-time.After(options.Interval):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		node.Earlier, sample = sample, tree.sample()
	}
	node.setCounters(sample)
	return node, nil
}

// ReadCounters reads only the counters, from a directory as in [InspectOptions.Sysfs]. It is safe for
// concurrent use.
func ReadCounters(sysfs string) (*Sample, error) {
	tree, err := openTree(sysfs)
	if err != nil {
		return nil, err
	}
	return tree.sample(), nil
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

func (t kernelTree) node() *Node {
	kernel := t.proc.Sub("sys", "kernel")
	node := &Node{
		SchemaVersion: SchemaVersion,
		Hostname:      kernel.Text("hostname"),
		Kernel:        kernel.Text("osrelease"),
		BootID:        kernel.Text("random/boot_id"),
		CPUs:          t.sys.CPUList("devices/system/cpu/online"),
		Darter:        moduleVersion(),
		Adapters:      []Adapter{},
	}
	if limit, ok := sysfs.LockedMemory(t.proc.Table("self/limits")); ok {
		node.LockedMemory = &limit
	}
	if sysfs.LocksFreely(t.proc.Table("self/status"), t.proc.Text("self/uid_map")) {
		node.LockedMemory = new(int64(-1))
	}
	networks := sysfs.Networks(t.proc.Table("net/route"))
	for _, name := range t.adapters {
		node.Adapters = append(node.Adapters, t.adapter(name, node.Kernel, networks))
	}
	return node
}

func (n *Node) setCounters(sample *Sample) {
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
