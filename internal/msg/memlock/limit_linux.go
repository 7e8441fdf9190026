package memlock

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/sys"
)

func processLimit() (bytes uint64, limited bool) {
	bytes, limited = sys.LockedMemoryLimit()
	return bytes, limited && !exempt()
}

// exempt reports whether the process has CAP_IPC_LOCK, which lifts the limit.
func exempt() bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil || sets[0].Effective&(1<<unix.CAP_IPC_LOCK) == 0 {
		return false
	}
	// It counts only in the first user namespace, which maps every user.
	users, err := os.ReadFile("/proc/self/uid_map")
	return err != nil || strings.Contains(string(users), "4294967295")
}
