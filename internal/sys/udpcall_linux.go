package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The raw calls of UDP sockets. None of them blocks or allocates.

// A message is the kernel's mmsghdr.
type message struct {
	unix.Msghdr
	size uint32
}

// An envelope is what a message points to.
type envelope struct {
	buffer  unix.Iovec
	control [128]byte // room for a fault and all else that a packet can come with; aligned by buffer
	name    rawAddr
}

func (m *message) point(e *envelope) {
	m.Name, m.Iov, m.Iovlen, m.Control = &e.name[0], &e.buffer, 1, &e.control[0]
}

func (e *envelope) hold(b []byte) {
	e.buffer.Base = unsafe.SliceData(b)
	e.buffer.SetLen(len(b))
}

// putControl starts a control message of n bytes in b. It returns their place, and the room taken.
func putControl(b []byte, level, kind int32, n int) (data []byte, space int) {
	b = b[:unix.CmsgSpace(n)]
	h := (*unix.Cmsghdr)(unsafe.Pointer(&b[0]))
	h.Level, h.Type = level, kind
	h.SetLen(unix.CmsgLen(n))
	return b[unix.SizeofCmsghdr:][:n], len(b)
}

// A controlKind is a control message's level, shifted by 16, and its type.
type controlKind int32

// nextControl splits off the first of the kernel's control messages in b, which isn't empty.
func nextControl(b []byte) (kind controlKind, data, rest []byte) {
	h := (*unix.Cmsghdr)(unsafe.Pointer(&b[0]))
	data = b[unix.SizeofCmsghdr:h.Len]
	return controlKind(h.Level<<16 | h.Type), data, b[min(unix.CmsgSpace(len(data)), len(b)):]
}

// receiveMessages returns how many messages it filled.
func receiveMessages(fd int, m []message, flags uintptr) (int, unix.Errno) {
	if len(m) == 1 {
		size, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&m[0])), flags)
		m[0].size = uint32(size)
		return counted(1, errno)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(fd), uintptr(unsafe.Pointer(&m[0])), uintptr(len(m)), flags, 0, 0)
	return counted(n, errno)
}

// sendMessages makes the cheapest call that serves, and returns how many messages it sent.
func sendMessages(fd int, m []message) (int, unix.Errno) {
	first := &m[0]
	switch {
	case len(m) > 1:
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(fd), uintptr(unsafe.Pointer(first)), uintptr(len(m)), 0, 0, 0)
		return counted(n, errno)
	case first.Controllen > 0:
		_, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(first)), 0)
		return counted(1, errno)
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(first.Iov.Base)), uintptr(first.Iov.Len),
		0, uintptr(unsafe.Pointer(first.Name)), uintptr(first.Namelen))
	return counted(1, errno)
}

func counted(n uintptr, errno unix.Errno) (int, unix.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// pass makes a call that takes an address.
func (a *rawAddr) pass(call uintptr, fd int, size uint32) unix.Errno {
	_, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(a)), uintptr(size))
	return errno
}

func (a *rawAddr) getsockname(fd int) unix.Errno {
	size := uint32(len(a))
	_, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(&size)))
	return errno
}

// socketDrops returns 0 if the kernel doesn't say.
func socketDrops(fd int) int {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return int(info[unix.SK_MEMINFO_DROPS])
}
