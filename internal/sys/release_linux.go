package sys

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// LinuxAtLeast reports whether the kernel is known to be of a release, or a later one. It is for
// differences that no harmless call would show.
func LinuxAtLeast(major, minor int) bool {
	var system unix.Utsname
	var first, second int
	_ = unix.Uname(&system) // without a version, the answer is no
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &first, &second)
	return first > major || first == major && second >= minor
}
