//go:build unix

package sys

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// SeesAcknowledgements reports whether the system tells how much of a stream the peer's TCP has taken.
const SeesAcknowledgements = true

// ResetDropsInput reports whether a reset makes the system drop what it has acknowledged, but the program hasn't read.
const ResetDropsInput = false

type descriptor = int

const (
	noDescriptor  = -1
	errWouldBlock = unix.EAGAIN
)

func borrowDescriptor(fd uintptr) descriptor { return int(fd) }

// takeDescriptor closes conn, which takes it out of Go's poller, and returns a duplicate.
func takeDescriptor(conn Conn) (own descriptor, err error) {
	err = control(conn, func(fd int) (err error) {
		own, err = duplicate(fd)
		return err
	})
	_ = conn.Close() // it has no data of its own to lose
	return own, err
}

func duplicate(fd int) (int, error) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return own, callError("dup", err)
}

func blocking(fd descriptor) blockingSocket { return os.NewFile(uintptr(fd), "socket") }

func endOutput(fd descriptor) error { return unix.Shutdown(fd, unix.SHUT_WR) }

func closeDescriptor(fd descriptor) { CloseFD(fd) }

// ReuseAddress is a net.Dialer's Control that lets it bind a port whose last connection is in time-wait.
func ReuseAddress(_, _ string, socket syscall.RawConn) (err error) {
	failure := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
	return errors.Join(failure, err)
}

// CloseFD closes a descriptor, unless it is negative. The system frees it whatever
// close returns.
func CloseFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}

// callError names the failed call, and the cure where there is a usual one.
func callError(call string, err error) error {
	if errors.Is(err, unix.EMFILE) {
		return fmt.Errorf("%s: %w; raise the limit with ulimit -n", call, err)
	}
	return os.NewSyscallError(call, err)
}
