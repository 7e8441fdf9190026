package main

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A busySocket is a descriptor that never blocks, and is asked again until it is ready.
type busySocket int

// newBusyStream takes a connection away from Go's poller, which every arrival would otherwise wake.
func newBusyStream(s spec, conn net.Conn) (side, error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	var own int
	controlErr := raw.Control(func(fd uintptr) { own, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return streamOn(s, busySocket(own)), errors.Join(controlErr, err, conn.Close())
}

func (s busySocket) Read(b []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(s), b); {
		case err == unix.EAGAIN:
		case err != nil:
			return 0, os.NewSyscallError("read", err)
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (s busySocket) Write(b []byte) (written int, _ error) {
	for written < len(b) {
		switch n, err := unix.Write(int(s), b[written:]); {
		case err == unix.EAGAIN:
		case err != nil:
			return written, os.NewSyscallError("write", err)
		default:
			written += n
		}
	}
	return written, nil
}
