package selftest

import (
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/darter-rdma/darter/internal/sys"
)

// A Host is what a bug report needs to know of the system. It belongs to the caller.
type Host struct {
	// Version is the program's.
	Version string `json:"darter_version"`
	// Kernel is its name and release.
	Kernel string `json:"kernel"`
	// LockedMemory is the limit in bytes, or -1 if there is none, as in package diag.
	LockedMemory int64 `json:"locked_memory_bytes"`
}

// DescribeHost returns this host, with the given version of the program.
func DescribeHost(version string) Host {
	host := Host{Version: version, Kernel: kernel(), LockedMemory: -1}
	if limit, limited := sys.LockedMemoryLimit(); limited {
		host.LockedMemory = int64(min(limit, math.MaxInt64))
	}
	return host
}

// makeOf returns what the kernel tells of an adapter, which for one in software is nothing.
func makeOf(adapter string) (driver, firmware string) {
	if adapter == "" {
		return "", ""
	}
	dir := filepath.Join("/sys/class/infiniband", adapter)
	if link, err := os.Readlink(filepath.Join(dir, "device/driver")); err == nil {
		driver = filepath.Base(link)
	}
	version, _ := os.ReadFile(filepath.Join(dir, "fw_ver"))
	return driver, strings.TrimSpace(string(version))
}
