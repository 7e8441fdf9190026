package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A PacketFile is a non-blocking device that moves one packet a call, such as a queue of a TUN. It stays outside Go's
// poller, as a [Socket] does. It belongs to one goroutine at a time.
type PacketFile struct {
	socket Socket
	parts  []unix.Iovec
}

// NewPacketFile takes over a descriptor. The caller must close the file.
func NewPacketFile(fd int) *PacketFile { return &PacketFile{socket: Socket{fd: fd}} }

// Socket returns what a [Poller] watches.
func (f *PacketFile) Socket() *Socket { return &f.socket }

// Read puts the next packet in b, and returns its size, or zero if there is none. An error is a bare [unix.Errno].
func (f *PacketFile) Read(b []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(f.socket.fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
	return result(int(n), errno)
}

// Write sends one packet, given in parts. An error is a bare [unix.Errno].
func (f *PacketFile) Write(parts [][]byte) error {
	f.parts = f.parts[:0]
	for _, part := range parts {
		vec := unix.Iovec{Base: unsafe.SliceData(part)}
		vec.SetLen(len(part))
		f.parts = append(f.parts, vec)
	}
	_, _, errno := unix.RawSyscall(unix.SYS_WRITEV, uintptr(f.socket.fd), uintptr(unsafe.Pointer(unsafe.SliceData(f.parts))), uintptr(len(parts)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Close releases the descriptor.
func (f *PacketFile) Close() { f.socket.Close() }
