//go:build unix

package launcher

import (
	"net"
	"os"
	"syscall"
)

// adopt takes an inherited socket over, so that children don't inherit it in turn. It leaves
// any other descriptor alone.
func adopt(descriptor int) (net.Conn, error) {
	if _, err := syscall.Getpeername(descriptor); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptor), "PMI_FD")
	defer func() { _ = file.Close() }() // the connection has a copy
	return net.FileConn(file)
}
