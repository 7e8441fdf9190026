package sys

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Socket is a connected, non-blocking socket outside Go's poller, which would
// otherwise wake a thread at every packet. It belongs to one goroutine at a time.
type Socket struct {
	fd     int
	secure *secureStream // nil unless it is encrypted
}

// A Conn is a connection of package net that has a descriptor.
type Conn interface {
	net.Conn
	syscall.Conn
}

// TakeSocket closes conn, and returns its socket, which the caller must close.
func TakeSocket(conn Conn) (*Socket, error) {
	s := new(Socket)
	err := control(conn, func(fd int) (err error) {
		s.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return callError("dup", err)
	})
	_ = conn.Close() // it has no data of its own to lose
	if err != nil {
		return nil, err
	}
	return s, nil
}

func control(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	if err := raw.Control(func(fd uintptr) { useErr = use(int(fd)) }); err != nil {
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
	return readResult(v.transfer(s.fd, unix.SYS_RECVFROM, unix.SYS_RECVMSG, 0))
}

// Write sends as much of v as fits, perhaps nothing, and empties v. The next call
// must go on from there: see [Socket.Committed].
func (s *Socket) Write(v *Vector) (int, error) {
	if s.secure != nil {
		return s.secure.write(v)
	}
	return result(v.transfer(s.fd, unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.MSG_NOSIGNAL))
}

// Send writes one message to a Unix socket, with a descriptor unless fd is
// negative. It returns unix.EAGAIN if there is no room.
func (s *Socket) Send(b []byte, fd int) error {
	if fd < 0 {
		return unix.Send(s.fd, b, unix.MSG_NOSIGNAL)
	}
	return unix.Sendmsg(s.fd, b, unix.UnixRights(fd), nil, unix.MSG_NOSIGNAL)
}

func readResult(n int, errno unix.Errno) (int, error) {
	if errno == 0 && n == 0 {
		return 0, io.EOF
	}
	return result(n, errno)
}

func result(n int, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return n, nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

// PeerGone reports whether err means that the other end closed or ended.
func PeerGone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ESRCH)
}

// Unacknowledged returns how many written bytes the peer's TCP has yet to take.
func (s *Socket) Unacknowledged() int {
	n, _ := unix.IoctlGetInt(s.fd, unix.SIOCOUTQ) // it can't fail on a connected socket
	if s.secure != nil {
		return s.secure.unacknowledged(n)
	}
	return n
}

// Retransmitting reports whether TCP is repeating a segment in vain, and the
// size of its segments.
func (s *Socket) Retransmitting() (segmentSize int, stuck bool) {
	info, err := unix.GetsockoptTCPInfo(s.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, false
	}
	return int(info.Snd_mss), info.Unacked > 0 && info.Retransmits > 0
}

// Close closes the socket.
func (s *Socket) Close() {
	CloseFD(s.fd)
	*s = Socket{fd: -1}
}

// A ClosingSocket is a socket back in Go's poller for its last exchange. Finish
// belongs to one goroutine; the other methods may be called from any.
type ClosingSocket struct {
	file    *os.File
	secure  *secureStream
	written atomic.Int64 // by Finish
	backlog atomic.Int64 // as last seen
}

// Closing hands the socket over, and leaves s closed.
func (s *Socket) Closing() *ClosingSocket {
	c := &ClosingSocket{file: os.NewFile(uintptr(s.fd), "socket"), secure: s.secure}
	*s = Socket{fd: -1}
	return c
}

// Finish sends last and the end of the stream, has drain read the input up to the
// peer's end, and closes the socket. Closing with input unread would reset the
// connection, and lose what the peer has yet to take.
func (c *ClosingSocket) Finish(last []byte, drain func(io.Reader) error) error {
	var err error
	input := io.Reader(c.file)
	if c.secure != nil {
		input, last = c.secure.cipher, c.writeAtOnce(c.secure.finish(c.file, last))
		c.secure = nil // c may be kept for long, and the buffers are large
	}
	for chunk := range slices.Chunk(last, 16<<10) {
		var n int
		n, err = c.file.Write(chunk)
		if c.written.Add(int64(n)); err != nil {
			break
		}
	}
	if err == nil && control(c.file, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) == nil {
		c.written.Add(1) // TCP counts the end as a byte
	}
	if err == nil || PeerGone(err) { // the input may say why
		err = cmp.Or(drain(input), err)
	}
	c.Backlog()
	return errors.Join(err, c.file.Close())
}

// writeAtOnce sends what fits of b, even after Interrupt, and returns the rest. A
// cipher's closing record must go out wherever closing would have sent TCP's end.
func (c *ClosingSocket) writeAtOnce(b []byte) []byte {
	if len(b) > 0 {
		_ = control(c.file, func(fd int) error { // an error meets the next write too
			n, err := result(transferBytes(unix.SYS_SENDTO, fd, b, unix.MSG_NOSIGNAL))
			c.written.Add(int64(n))
			b = b[n:]
			return err
		})
	}
	return b
}

// Backlog returns how many of the bytes written before Closing the peer's TCP has yet
// to take. It turns negative as the peer takes what Finish writes.
func (c *ClosingSocket) Backlog() int {
	_ = control(c.file, func(fd int) error { // once the socket is closed, the last value stands
		written := c.written.Load()
		c.backlog.Store(int64((&Socket{fd: fd}).Unacknowledged()) - written)
		return nil
	})
	return int(c.backlog.Load())
}

// Interrupt makes Finish give up.
func (c *ClosingSocket) Interrupt() {
	_ = c.file.SetDeadline(time.Unix(1, 0)) // it fails only once Finish is done
}
