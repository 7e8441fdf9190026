//go:build unix && (!linux || portableio)

package sys

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Vector lists buffers for one system call. It belongs to one goroutine.
type Vector struct {
	buffers [VectorSize][]byte
	count   int
}

// Add appends b, unless it is empty. The vector must have room.
func (v *Vector) Add(b []byte) {
	if len(b) > 0 {
		v.buffers[v.count] = b
		v.count++
	}
}

// Room returns how many more buffers fit.
func (v *Vector) Room() int { return VectorSize - v.count }

// Reset empties the vector, and lets go of its buffers.
func (v *Vector) Reset() {
	clear(v.buffers[:v.count])
	v.count = 0
}

func (v *Vector) at(i int) []byte { return v.buffers[i] }

func (v *Vector) receive(fd int) (int, unix.Errno) {
	defer v.Reset()
	return withErrno(unix.Readv(fd, v.buffers[:v.count]))
}

// send may raise SIGPIPE, which Go ignores for a socket.
func (v *Vector) send(fd int) (int, unix.Errno) {
	defer v.Reset()
	return withErrno(unix.Writev(fd, v.buffers[:v.count]))
}

func sendBytes(fd int, b []byte) (int, unix.Errno) { return withErrno(unix.Write(fd, b)) }

func peekBytes(fd int, b []byte) (int, unix.Errno) {
	n, _, err := syscall.Recvfrom(fd, b, unix.MSG_PEEK) // that of package unix allocates
	return withErrno(n, err)
}

// dropBytes takes from the socket what was peeked into b.
func dropBytes(fd int, b []byte) {
	_, _ = unix.Read(fd, b) // the bytes are there
}

func withErrno(n int, err error) (int, unix.Errno) {
	errno, _ := errors.AsType[unix.Errno](err) // package unix has no other errors
	return n, errno
}
