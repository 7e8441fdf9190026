package sys

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// A Socket is a connected, non-blocking socket that Go's poller doesn't watch, since that would
// wake a thread at every packet. It belongs to one goroutine at a time.
type Socket struct {
	fd     descriptor
	secure *secureStream // nil unless it is encrypted
}

// VectorSize is the most buffers in a [Vector].
const VectorSize = 128

// A Conn is a connection of package net that has a descriptor.
type Conn interface {
	net.Conn
	syscall.Conn
}

// TakeSocket takes conn, even if it fails, and returns its socket, which the caller must close.
func TakeSocket(conn Conn) (*Socket, error) {
	fd, err := takeDescriptor(conn)
	if err != nil {
		return nil, err
	}
	return &Socket{fd: fd}, nil
}

func control(conn syscall.Conn, use func(fd descriptor) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := raw.Control(func(fd uintptr) { useErr = use(borrowDescriptor(fd)) }); err != nil {
		return err
	}
	return useErr
}

// Read fills v's buffers with what has arrived, and empties v. It returns 0 and
// nil if there is nothing, and io.EOF at the end.
func (s *Socket) Read(v *Vector) (int, error) {
	if s.secure != nil {
		return s.secure.read(v)
	}
	return readResult(v.receive(s.fd))
}

// Write sends as much of v as fits, perhaps nothing, and empties v. The next call
// must go on from there: see [Socket.Committed].
func (s *Socket) Write(v *Vector) (int, error) {
	if s.secure != nil {
		return s.secure.write(v)
	}
	NoteDeparture()
	return result(v.send(s.fd))
}

func readResult(n int, errno syscall.Errno) (int, error) {
	if errno == 0 && n == 0 {
		return 0, io.EOF
	}
	if errno == 0 {
		NoteArrival()
	}
	return result(n, errno)
}

func result(n int, errno syscall.Errno) (int, error) {
	switch errno {
	case 0:
		return n, nil
	case errWouldBlock, syscall.EINTR:
		return 0, nil
	}
	return 0, errno
}

// PeerGone reports whether err means that the other end closed or ended.
func PeerGone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		IsErrno(err, syscall.ECONNRESET) || IsErrno(err, syscall.EPIPE) || IsErrno(err, syscall.ESRCH)
}

// Unacknowledged returns how many written bytes the peer's TCP has yet to take. It is zero
// unless the system [SeesAcknowledgements].
func (s *Socket) Unacknowledged() int {
	n := unacknowledged(s.fd)
	if s.secure != nil {
		return s.secure.unacknowledged(n)
	}
	return n
}

// Delivered reports whether the peer's TCP is known to have all that was written.
func (s *Socket) Delivered() bool { return SeesAcknowledgements && s.Unacknowledged() == 0 }

// Close closes the socket.
func (s *Socket) Close() {
	closeDescriptor(s.fd)
	*s = Socket{fd: noDescriptor}
}
