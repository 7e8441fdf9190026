package sys

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// This file lets any number of local processes wake each other, with no descriptor for each pair.
// Names are of Unix sockets, and start with @ if they are abstract.

func unixSocket(kind int) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	return fd, callError("socket", err)
}

// OpenBell returns a socket that is readable once a [Ringer] has rung it. It has the first of count
// names that is free. The caller must close it. The error wraps EADDRINUSE if none is.
func OpenBell(count int, name func(int) string) (*Socket, error) {
	fd, err := unixSocket(unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	for i := range count {
		if err = unix.Bind(fd, &unix.SockaddrUnix{Name: name(i)}); err == nil {
			return &Socket{fd: fd}, nil
		} else if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	CloseFD(fd)
	return nil, callError("bind", err)
}

// Hush takes the rings of a bell, or the first many, and reports whether there were any.
func (s *Socket) Hush() (rung bool) {
	const most = 64
	var ring [1]byte
	for range most {
		if _, errno := transferBytes(unix.SYS_RECVFROM, s.fd, ring[:], 0); errno != 0 {
			break
		}
		rung = true
	}
	return rung
}

// A Bell is the name of one. It belongs to one goroutine at a time.
type Bell struct{ addr unix.SockaddrUnix }

// BellAt returns the bell with a name.
func BellAt(name string) *Bell { return &Bell{unix.SockaddrUnix{Name: name}} }

// A Ringer rings bells. It belongs to one goroutine at a time.
type Ringer struct{ fd int }

// NewRinger returns a ringer, which the caller must close.
func NewRinger() (*Ringer, error) {
	fd, err := unixSocket(unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	return &Ringer{fd}, nil
}

// Ring makes a bell readable, without blocking or allocating. The error wraps ECONNREFUSED if there is
// no such bell.
func (r *Ringer) Ring(b *Bell) error {
	err := unix.Sendto(r.fd, nil, unix.MSG_NOSIGNAL, &b.addr)
	if errors.Is(err, unix.EAGAIN) && r.clogged() {
		var fd int
		if fd, err = unixSocket(unix.SOCK_DGRAM); err == nil {
			CloseFD(r.fd)
			r.fd = fd
			err = unix.Sendto(r.fd, nil, unix.MSG_NOSIGNAL, &b.addr)
		}
	}
	if errors.Is(err, unix.EAGAIN) {
		return nil // it is full of earlier rings
	}
	return err
}

// clogged reports whether the socket may be out of room. A ring counts against it until it is taken, which
// a frozen process never does, and outlasts it.
func (r *Ringer) clogged() bool {
	used, _ := unix.IoctlGetInt(r.fd, unix.SIOCOUTQ) // neither can fail
	room, _ := unix.GetsockoptInt(r.fd, unix.SOL_SOCKET, unix.SO_SNDBUF)
	return used >= room/2
}

// Close releases the ringer.
func (r *Ringer) Close() { CloseFD(r.fd) }

// Listening returns the indexes of those of count names at which a socket of type SOCK_SEQPACKET listens.
// It doesn't block. Each of them gets a client that hangs up.
func Listening(count int, name func(int) string) (found []int, err error) {
	fd := -1
	defer func() { CloseFD(fd) }()
	for i := range count {
		if fd < 0 {
			if fd, err = unixSocket(unix.SOCK_SEQPACKET); err != nil {
				return nil, err
			}
		}
		if err := unix.Connect(fd, &unix.SockaddrUnix{Name: name(i)}); err == nil || errors.Is(err, unix.EAGAIN) {
			CloseFD(fd)
			found, fd = append(found, i), -1
		}
	}
	return found, nil
}

// LocalUser returns the user of the process at the other end of conn, or -1 if this user namespace
// can't tell it from others.
func LocalUser(conn *net.UnixConn) (user int64, err error) {
	err = control(conn, func(fd int) error {
		cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if user = -1; err == nil {
			user = distinctUser(cred.Uid)
		}
		return callError("getsockopt", err)
	})
	return user, err
}

// Discard frees the memory from offset on, a multiple of the page size, also for the processes that
// still have it mapped. It then reads as zeros, unless this process has locked it.
func (m *SharedMemory) Discard(offset int) {
	_ = unix.Madvise(m.bytes[offset:], unix.MADV_REMOVE) // if it fails, the memory goes with its last mapping
}
