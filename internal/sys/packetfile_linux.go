package sys

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A PacketFile is a non-blocking device that moves one packet a call, such as a queue of a TUN. It stays outside Go's
// poller, as a [Socket] does. It belongs to one goroutine at a time.
type PacketFile struct {
	fd    int
	parts []unix.Iovec
}

// NewPacketFile takes over a descriptor. The caller must close the file.
func NewPacketFile(fd int) *PacketFile { return &PacketFile{fd: fd} }

// Read puts the next packet in b, and returns its size, or zero if there is none. An error is a bare [unix.Errno].
func (f *PacketFile) Read(b []byte) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(f.fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)))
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
	_, _, errno := unix.RawSyscall(unix.SYS_WRITEV, uintptr(f.fd), uintptr(unsafe.Pointer(unsafe.SliceData(f.parts))), uintptr(len(parts)))
	if errno != 0 {
		return errno
	}
	return nil
}

// Close releases the descriptor.
func (f *PacketFile) Close() { CloseFD(f.fd) }

// A Waker lets a goroutine that is locked to its thread wait for a [PacketFile], and for other goroutines. Waiting
// on a channel, it would take several threads to put to sleep and to wake.
type Waker struct{ fd int }

// NewWaker returns a waker, which the caller must close.
func NewWaker() (*Waker, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, callError("eventfd", err)
	}
	return &Waker{fd}, nil
}

// Wake ends the present Nap or Wait, or the next. It is safe for concurrent use, until Close.
func (w *Waker) Wake() { w.transfer(unix.SYS_WRITE) }

// transfer raises or clears the count. It can only fail if there is no need.
func (w *Waker) transfer(call uintptr) {
	count := uint64(1)
	_, _, _ = unix.RawSyscall(call, uintptr(w.fd), uintptr(unsafe.Pointer(&count)), unsafe.Sizeof(count))
}

// Nap returns after a Wake, when f can be read unless it is nil, at a signal, or after a short limit, which it reports.
// It keeps its processor, since handing that over and back would cost more than the pause. So GOMAXPROCS must leave
// one for the others. Nap and Wait are for one goroutine at a time.
func (w *Waker) Nap(f *PacketFile, limit time.Duration) (expired bool) {
	fds, timeout := w.watch(f), unix.NsecToTimespec(int64(limit))
	ready, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), uintptr(len(fds)), uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	w.clear(&fds[0])
	return ready == 0
}

// Wait is Nap without a limit, and soon gives up its processor.
func (w *Waker) Wait(f *PacketFile) {
	if w.Nap(f, 2*time.Millisecond) {
		fds := w.watch(f)
		_, _ = unix.Ppoll(fds[:], nil, nil) // the caller looks for itself
		w.clear(&fds[0])
	}
}

func (w *Waker) watch(f *PacketFile) [2]unix.PollFd {
	fds := [2]unix.PollFd{{Fd: int32(w.fd), Events: unix.POLLIN}, {Fd: -1, Events: unix.POLLIN}}
	if f != nil {
		fds[1].Fd = int32(f.fd)
	}
	return fds
}

func (w *Waker) clear(own *unix.PollFd) {
	if own.Revents != 0 {
		w.transfer(unix.SYS_READ)
	}
}

// Close releases the waker.
func (w *Waker) Close() { CloseFD(w.fd) }
