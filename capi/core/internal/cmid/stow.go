//go:build linux

package cmid

import (
	"errors"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

// This file keeps a forked child from holding on to a port that its parent is about to hand to a device.

// stow moves a socket into a message that waits in another, and returns that. A child then shares the message, and gets no
// reference of its own. If the system refuses, it returns the socket itself.
func stow(socket int) (holder int) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return socket
	}
	holder, spare := pair[0], socket
	if syscall.Sendmsg(pair[1], []byte{0}, syscall.UnixRights(socket), nil, 0) != nil {
		holder, spare = spare, holder
	}
	_, _ = syscall.Close(pair[1]), syscall.Close(spare) // neither has data to lose
	return holder
}

// discard closes what stow has returned. Reading the message without room for its socket drops that.
func discard(holder int) {
	_, _, _ = syscall.Recvfrom(holder, make([]byte, 1), syscall.MSG_DONTWAIT) // a socket that wasn't stowed has none
	_ = syscall.Close(holder)
}

// onceFree calls take until the port is no longer in use, or for a moment: a child that was forked just before
// the socket was stowed has it until it calls exec.
func onceFree(take func() error) (err error) {
	for pause := time.Millisecond; ; pause *= 2 {
		if err = take(); pause > 100*time.Millisecond || !errors.Is(err, verbs.ErrInUse) && !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
		time.Sleep(pause)
	}
}
