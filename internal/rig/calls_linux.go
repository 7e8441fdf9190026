package rig

import (
	"errors"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/sys"
)

// A Call is a system call that is about to be made. It is the kernel's seccomp_data.
type Call struct {
	Number int32
	_      uint32
	_      uint64
	Args   [6]uint64
}

// WithFailingCalls runs work on a thread whose system calls with some numbers are first shown to judge. Each fails with
// the error that this returns, or goes ahead for zero, so that a test can meet another kernel or file system. The calls must
// be of those that tell Go's scheduler: a raw one deadlocks with the collector. One that a signal restarts is shown again.
func WithFailingCalls(t *testing.T, numbers []uint32, judge func(Call) syscall.Errno, work func() error) error {
	t.Helper()
	NeedSeccomp(t)
	var listener int
	setUp, result := make(chan error), make(chan error, 1)
	go func() {
		runtime.LockOSThread() // for good, since no filter can be removed
		var err error
		listener, err = listenToCalls(numbers)
		if setUp <- err; err == nil {
			result <- work()
		}
	}()
	if err := <-setUp; err != nil {
		Lacking(t, "seccomp's notifications", err)
	}
	defer sys.CloseFD(listener)
	for len(result) == 0 {
		waiting := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(waiting, 5); err == nil && waiting[0].Revents&unix.POLLIN != 0 {
			Check(t, answerCall(listener, judge))
		}
	}
	return <-result
}

// RefuseCallsBelow has the kernel fail a system call, which may be a raw one, whenever one of its arguments is less than least.
// That holds for the calling goroutine, which keeps its thread for good.
func RefuseCallsBelow(t *testing.T, number, argument, least uint32, errno syscall.Errno) {
	t.Helper()
	NeedSeccomp(t)
	runtime.LockOSThread()
	const firstArgument = 16 // its place in a Call
	_, err := filterCalls(0, []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: firstArgument + 8*argument},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: least, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	})
	Check(t, err)
}

func listenToCalls(numbers []uint32) (listener int, _ error) {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for i, number := range numbers {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jt: uint8(len(numbers) - i)})
	}
	return filterCalls(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF}))
}

// filterCalls puts a filter on this thread.
func filterCalls(flags uintptr, filter []unix.SockFilter) (int, error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(&filter[0])
	return callWith(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

func answerCall(listener int, judge func(Call) syscall.Errno) error {
	var question struct { // seccomp_notif
		id uint64
		_  [2]uint32
		Call
	}
	var answer struct { // seccomp_notif_resp
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
	_, err := callWith(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, &question)
	if err == nil {
		if answer.id, answer.errno = question.id, -int32(judge(question.Call)); answer.errno == 0 {
			answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
		}
		_, err = callWith(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, &answer)
	}
	if errors.Is(err, unix.ENOENT) { // a signal has interrupted the call
		return nil
	}
	return err
}

// callWith makes a system call whose third argument is a structure. It passes a copy that lies outside Go's memory, and so doesn't move.
func callWith[T any](number, first, second uintptr, third *T) (int, error) {
	page, err := unix.Mmap(-1, 0, sys.SizeOf[T](), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Munmap(page) }() // it is a whole mapping
	for {
		*sys.View[T](page) = *third
		result, _, errno := unix.Syscall(number, first, second, uintptr(sys.Address(page)))
		if errno == 0 {
			*third = *sys.View[T](page)
			return int(result), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}
