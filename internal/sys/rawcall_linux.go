package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls of the data path, none of which allocates. Those that can't block bypass
// the scheduler's bookkeeping.

// A Process is another process whose memory this one may be allowed to read. It
// belongs to one goroutine.
type Process struct {
	// PID is the process's number in this PID namespace.
	PID int
	// Nonce is a random value that the process keeps at NonceAddr.
	Nonce, NonceAddr uint64
}

// Read fills dst and then tail from the process's address addr, with one copy. It
// reads the nonce in the same call, so that a recycled PID gives unix.ESRCH.
func (p *Process) Read(addr uint64, dst, tail []byte) error {
	var nonce uint64
	size := len(dst) + len(tail)
	local := [...]unix.Iovec{{Base: (*byte)(unsafe.Pointer(&nonce))}, {Base: unsafe.SliceData(dst)}, {Base: unsafe.SliceData(tail)}}
	local[0].SetLen(8)
	local[1].SetLen(len(dst))
	local[2].SetLen(len(tail))
	remote := [...]unix.RemoteIovec{{Base: uintptr(p.NonceAddr), Len: 8}, {Base: uintptr(addr), Len: size}}
	n, _, errno := unix.Syscall6(unix.SYS_PROCESS_VM_READV, uintptr(p.PID),
		uintptr(unsafe.Pointer(&local)), uintptr(len(local)), uintptr(unsafe.Pointer(&remote)), uintptr(len(remote)), 0)
	switch {
	case errno != 0:
		return errno
	case nonce != p.Nonce:
		return unix.ESRCH
	case int(n) != 8+size:
		return unix.EFAULT
	}
	return nil
}

// Write stores src, which isn't empty, at an address, with what goes in the last aligned word last: the kernel copies
// each buffer by itself. That part lands at once only if [KernelStoresInOrder].
func (m *ProcessMemory) Write(addr uint64, src []byte) error {
	last := max(len(src)-1-int((addr+uint64(len(src))-1)%8), 0)
	buffers := [...]unix.Iovec{{Base: &src[0]}, {Base: &src[last]}}
	buffers[0].SetLen(last)
	buffers[1].SetLen(len(src) - last)
	n, _, errno := unix.RawSyscall6(unix.SYS_PWRITEV, uintptr(m.fd),
		uintptr(unsafe.Pointer(&buffers)), uintptr(len(buffers)), uintptr(addr), uintptr(addr>>32), 0)
	switch {
	case errno != 0:
		return errno
	case int(n) != len(src):
		return unix.EFAULT
	}
	return nil
}

// Receive reads one message from a Unix socket, and the descriptor that came
// with it, or else -1. It reports as Read does.
func (s *Socket) Receive(b []byte) (n, fd int, err error) {
	// With room for one descriptor only, the kernel closes any more.
	var control struct {
		unix.Cmsghdr
		fd int32
	}
	buffer := unix.Iovec{Base: &b[0]}
	buffer.SetLen(len(b))
	message := unix.Msghdr{Iov: &buffer, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(unix.CmsgLen(4))
	count, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(s.fd),
		uintptr(unsafe.Pointer(&message)), unix.MSG_CMSG_CLOEXEC)
	fd = -1
	if errno == 0 && control.Level == unix.SOL_SOCKET && control.Type == unix.SCM_RIGHTS {
		fd = int(control.fd)
	}
	n, err = readResult(int(count), errno)
	return n, fd, err
}

func transferBytes(call uintptr, fd int, b []byte, flags uintptr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), flags, 0, 0)
	return int(n), errno
}
