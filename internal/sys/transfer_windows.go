package sys

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// These calls are made directly, since package windows allocates for every error, even for "would block".
var (
	winsock = windows.NewLazySystemDLL("ws2_32.dll")
	wsaRecv = winsock.NewProc("WSARecv")
	wsaSend = winsock.NewProc("WSASend")
)

// A Vector lists buffers for one system call. It belongs to one goroutine.
type Vector struct {
	buffers [VectorSize]windows.WSABuf
	count   int
}

// Add appends b, which has less than 4 GiB, unless it is empty. The vector must have room.
func (v *Vector) Add(b []byte) {
	if len(b) > 0 {
		v.buffers[v.count] = bufferOf(b)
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

func (v *Vector) at(i int) []byte { return unsafe.Slice(v.buffers[i].Buf, v.buffers[i].Len) }

func (v *Vector) receive(fd descriptor) (int, syscall.Errno) {
	defer v.Reset()
	return receiveBuffers(fd, 0, v.buffers[:v.count]...)
}

func (v *Vector) send(fd descriptor) (int, syscall.Errno) {
	defer v.Reset()
	return sendBuffers(fd, v.buffers[:v.count]...)
}

func sendBytes(fd descriptor, b []byte) (int, syscall.Errno) { return sendBuffers(fd, bufferOf(b)) }

func peekBytes(fd descriptor, b []byte) (int, syscall.Errno) {
	return receiveBuffers(fd, windows.MSG_PEEK, bufferOf(b))
}

// dropBytes takes from the socket what was peeked into b.
func dropBytes(fd descriptor, b []byte) {
	for len(b) > 0 {
		n, errno := receiveBuffers(fd, 0, bufferOf(b))
		if errno != 0 || n == 0 {
			return // a reset has taken them, and the next call meets it too
		}
		b = b[n:]
	}
}

func bufferOf(b []byte) windows.WSABuf { return windows.WSABuf{Len: uint32(len(b)), Buf: &b[0]} }

func receiveBuffers(fd descriptor, flags uint32, buffers ...windows.WSABuf) (int, syscall.Errno) {
	var n uint32
	failed, _, errno := syscall.SyscallN(wsaRecv.Addr(), uintptr(fd.handle), uintptr(unsafe.Pointer(unsafe.SliceData(buffers))),
		uintptr(len(buffers)), uintptr(unsafe.Pointer(&n)), uintptr(unsafe.Pointer(&flags)), 0, 0)
	if int32(failed) != 0 {
		return 0, errno
	}
	return int(n), 0
}

func sendBuffers(fd descriptor, buffers ...windows.WSABuf) (int, syscall.Errno) {
	var n uint32
	failed, _, errno := syscall.SyscallN(wsaSend.Addr(), uintptr(fd.handle), uintptr(unsafe.Pointer(unsafe.SliceData(buffers))),
		uintptr(len(buffers)), uintptr(unsafe.Pointer(&n)), 0, 0, 0)
	if int32(failed) != 0 {
		return 0, errno
	}
	return int(n), 0
}
