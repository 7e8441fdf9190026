//go:build !portableio

package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// None of these calls allocates or blocks, and so they bypass the scheduler's bookkeeping.

// A Vector lists buffers for one system call. It belongs to one goroutine.
type Vector struct {
	buffers [VectorSize]unix.Iovec
	count   int
}

// Add appends b, unless it is empty. The vector must have room.
func (v *Vector) Add(b []byte) {
	if len(b) > 0 {
		v.buffers[v.count].Base = &b[0]
		v.buffers[v.count].SetLen(len(b))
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

// transfer makes the call that suits the vector's length, and empties it.
func (v *Vector) transfer(fd int, single, vectored, flags uintptr) (int, unix.Errno) {
	var n uintptr
	var errno unix.Errno
	if v.count == 1 {
		n, _, errno = unix.RawSyscall6(single, uintptr(fd),
			uintptr(unsafe.Pointer(v.buffers[0].Base)), uintptr(v.buffers[0].Len), flags, 0, 0)
	} else {
		message := unix.Msghdr{Iov: &v.buffers[0]}
		message.SetIovlen(v.count)
		n, _, errno = unix.RawSyscall(vectored, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
	}
	v.Reset()
	return int(n), errno
}

func (v *Vector) at(i int) []byte { return unsafe.Slice(v.buffers[i].Base, v.buffers[i].Len) }

func (v *Vector) receive(fd int) (int, unix.Errno) {
	return v.transfer(fd, unix.SYS_RECVFROM, unix.SYS_RECVMSG, 0)
}

func (v *Vector) send(fd int) (int, unix.Errno) {
	return v.transfer(fd, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.MSG_NOSIGNAL)
}

func sendBytes(fd int, b []byte) (int, unix.Errno) {
	return transferBytes(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL)
}

func peekBytes(fd int, b []byte) (int, unix.Errno) {
	return transferBytes(unix.SYS_RECVFROM, fd, b, unix.MSG_PEEK)
}

// dropBytes takes from the socket what was peeked into b. TCP copies nothing for it.
func dropBytes(fd int, b []byte) {
	_, _ = transferBytes(unix.SYS_RECVFROM, fd, b, unix.MSG_TRUNC) // the bytes are there
}
