package tun

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/sys"
)

const clonePath = "/dev/net/tun"

// A Queue carries some of an interface's flows. Each packet starts with an [inet.Offload]. It belongs to one goroutine.
//
// Linux spreads what it sends by a hash of the flow, but moves a flow to the queue on which it last received a
// packet of that, and so reorders it. It doesn't learn from a queue that is detached. So writes go through such a one.
type Queue struct{ reader, writer *sys.PacketFile }

// Read puts the next packet that the kernel sends in b, and returns its size, or zero if there is none.
func (q *Queue) Read(b []byte) (int, error) {
	n, err := q.reader.Read(b)
	if errors.Is(err, unix.EBADFD) {
		return 0, ErrGone
	}
	return n, err
}

// Write has the kernel receive a packet, given in parts.
func (q *Queue) Write(parts [][]byte) error { return q.writer.Write(parts) }

// Source returns what Read reads, for a [sys.Waker] to watch.
func (q *Queue) Source() *sys.PacketFile { return q.reader }

func (q *Queue) close() {
	if q.writer.Close(); q.reader != nil {
		q.reader.Close()
	}
}

// openQueues makes the interface. The writers come first, so that each has the number 0, which the kernel then
// gives to their packets: it warns of one that no reader has.
func (i *Interface) openQueues(o *Options) error {
	for n := range o.Queues {
		fd, err := attach(o.Name, n == 0)
		if err != nil {
			return err
		}
		i.Queues = append(i.Queues, &Queue{writer: sys.NewPacketFile(fd)})
		if n == 0 {
			err = equip(fd, o.Offload)
		}
		if err = errors.Join(err, request(fd, unix.TUNSETQUEUE, "", unix.IFF_DETACH_QUEUE)); err != nil {
			return fmt.Errorf("set up %s: %w", o.Name, err)
		}
	}
	for _, q := range i.Queues {
		fd, err := attach(o.Name, false)
		if err != nil {
			return err
		}
		q.reader = sys.NewPacketFile(fd)
	}
	return nil
}

// attach returns the descriptor of a new queue. The first makes the interface.
func attach(name string, first bool) (int, error) {
	fd, err := unix.Open(clonePath, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, os.ErrPermission):
		return 0, fmt.Errorf("making an interface needs the capability CAP_NET_ADMIN, and access to %s; run as root", clonePath)
	case err != nil:
		return 0, fmt.Errorf("open %s: %w; load the module with modprobe tun as root, or give the container that device", clonePath, err)
	}
	flags := uint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_MULTI_QUEUE | unix.IFF_VNET_HDR)
	if first {
		flags |= unix.IFF_TUN_EXCL
	}
	if err = request(fd, unix.TUNSETIFF, name, flags); err == nil {
		return fd, nil
	}
	_ = unix.Close(fd) // nothing was written
	switch {
	case errors.Is(err, unix.EPERM):
		return 0, errors.New("making an interface needs the capability CAP_NET_ADMIN; run as root, or in a container that has it")
	case errors.Is(err, unix.EBUSY):
		return 0, fmt.Errorf("there is already an interface %s; choose another name", name)
	}
	return 0, fmt.Errorf("make the interface %s: %w", name, err)
}

func equip(fd int, offload bool) error {
	// Without an owner, any user could add a queue, and so read and forge packets.
	err := unix.IoctlSetInt(fd, unix.TUNSETOWNER, os.Geteuid())
	if err == nil && offload {
		err = unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4|unix.TUN_F_TSO6)
	}
	return err
}

func request(fd int, code uint, name string, flags uint16) error {
	r, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	r.SetUint16(flags)
	return unix.IoctlIfreq(fd, code, r)
}
