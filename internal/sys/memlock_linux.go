package sys

import "golang.org/x/sys/unix"

// LockedMemoryLimit returns the bytes that the process may lock in memory, if there is a limit.
func LockedMemoryLimit() (bytes uint64, limited bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	return limit.Cur, err == nil && limit.Cur != unix.RLIM_INFINITY
}
