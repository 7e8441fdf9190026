package sys

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// SeesAcknowledgements reports whether the system tells how much of a stream the peer's TCP has taken.
const SeesAcknowledgements = false

// ResetDropsInput reports whether a reset makes the system drop what it has acknowledged, but the program hasn't read.
const ResetDropsInput = true

// A descriptor keeps its connection, since a socket can't leave Go's completion port. It needn't: the
// port hears only of overlapped calls, and there are none until the socket is closing.
type descriptor struct {
	handle windows.Handle
	conn   Conn // nil if the handle is borrowed
}

var noDescriptor = descriptor{handle: windows.InvalidHandle}

const errWouldBlock = windows.WSAEWOULDBLOCK

func borrowDescriptor(handle uintptr) descriptor { return descriptor{handle: windows.Handle(handle)} }

// takeDescriptor keeps conn, or else closes it. Overlapped calls, and so conn's own, go on blocking.
func takeDescriptor(conn Conn) (own descriptor, err error) {
	const fionbio = 0x8004667e
	err = control(conn, func(fd descriptor) error {
		own = descriptor{fd.handle, conn}
		on, size := uint32(1), uint32(0)
		return os.NewSyscallError("ioctlsocket", windows.WSAIoctl(fd.handle, fionbio, (*byte)(unsafe.Pointer(&on)), 4, nil, 0, &size, nil, 0))
	})
	if err != nil {
		_ = conn.Close() // it has no data of its own to lose
	}
	return own, err
}

func blocking(fd descriptor) blockingSocket { return fd.conn }

func endOutput(fd descriptor) error { return windows.Shutdown(fd.handle, windows.SHUT_WR) }

func unacknowledged(descriptor) int { return 0 }

func closeDescriptor(fd descriptor) {
	if fd.conn != nil {
		_ = fd.conn.Close() // the handle is freed whatever it returns
	}
}

// ReuseAddress is a net.Dialer's Control that lets it bind a port whose last connection is in time-wait.
// Windows allows that unasked, and its SO_REUSEADDR would take a port from whoever is using it.
func ReuseAddress(_, _ string, _ syscall.RawConn) error { return nil }
