package sys

import "golang.org/x/sys/unix"

func unacknowledged(fd int) int {
	n, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE) // it can't fail on a socket
	return n
}
