//go:build !linux

package sys

// LockedMemoryLimit finds none, since only Linux has adapters that lock memory.
func LockedMemoryLimit() (bytes uint64, limited bool) { return 0, false }
