//go:build !linux

package memlock

// processLimit finds none, since only Linux has adapters.
func processLimit() (bytes uint64, limited bool) { return 0, false }
