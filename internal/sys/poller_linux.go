//go:build !portableio

package sys

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Poller watches sockets, each for one event at a time, so that a socket that
// nobody has armed wakes nobody. It is safe for concurrent use, but no call other
// than Run may overlap Close.
type Poller struct {
	fd    int
	file  *os.File // the same descriptor, in Go's poller
	alarm int
}

// NewPoller returns a poller, which the caller must close.
func NewPoller() (*Poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, callError("epoll_create", err)
	}
	alarm, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(callError("timerfd_create", err), unix.Close(fd))
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET, Fd: AlarmToken}
	if err := errors.Join(unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, alarm, &event), unix.SetNonblock(fd, true)); err != nil {
		return nil, errors.Join(callError("set up epoll", err), unix.Close(alarm), unix.Close(fd))
	}
	return &Poller{fd, os.NewFile(uintptr(fd), "epoll"), alarm}, nil
}

// SetAlarm asks for one event after a delay, in place of any earlier request. Unlike
// a timer of Go's, an alarm that is postponed in time wakes no thread.
func (p *Poller) SetAlarm(delay time.Duration) {
	when := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(max(delay, 1)))}
	_ = unix.TimerfdSettime(p.alarm, 0, &when, nil) // the arguments are valid
}

// Add enters a socket, armed for input. Its events carry token.
func (p *Poller) Add(s *Socket, token int32) error {
	return callError("epoll_ctl", p.control(unix.EPOLL_CTL_ADD, s, token, Readable))
}

// Arm asks for one event when the socket meets the interest. It fails only after Withdraw, if the kernel is short of memory
// or the user is at fs.epoll.max_user_watches.
func (p *Poller) Arm(s *Socket, token int32, interest Interest) (ok bool) {
	return p.control(unix.EPOLL_CTL_MOD, s, token, interest) == nil || p.control(unix.EPOLL_CTL_ADD, s, token, interest) == nil
}

// Withdraw is for a socket that isn't armed, and won't be for long. Even then the kernel would call into epoll at every packet.
func (p *Poller) Withdraw(s *Socket) { p.Remove(s) }

// Remove takes a socket out.
func (p *Poller) Remove(s *Socket) {
	_ = p.control(unix.EPOLL_CTL_DEL, s, 0, 0) // it fails only if the socket has been withdrawn
}

func (p *Poller) control(op int, s *Socket, token int32, interest Interest) error {
	return unix.EpollCtl(p.fd, op, s.fd, &unix.EpollEvent{Events: uint32(interest) | unix.EPOLLONESHOT, Fd: token})
}

// Ready returns the tokens of sockets that have an event, in buf, without waiting.
func (p *Poller) Ready(buf *[PollBatch]int32) []int32 {
	var events [PollBatch]unix.EpollEvent
	n := epollReady(p.fd, events[:])
	for i := range n {
		buf[i] = events[i].Fd
	}
	return buf[:n]
}

// Run calls drain whenever there are new events, until the poller is closed.
func (p *Poller) Run(drain func()) {
	if raw, err := p.file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { drain(); return false }) // it ends with os.ErrClosed
	}
}

// Close waits for a drain under way, ends Run and releases the poller.
func (p *Poller) Close() error { return errors.Join(p.file.Close(), unix.Close(p.alarm)) }

// epollReady doesn't block, but tells the scheduler all the same. After an idle spell
// that is what restarts preemption, without which a polling goroutine starves the rest.
func epollReady(fd int, events []unix.EpollEvent) int {
	n, _, errno := unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(fd),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}
