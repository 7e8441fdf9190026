package ibverbs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A reader takes the events of a library's descriptor, and waits for them in Go's poller.
type reader struct {
	file *os.File
	done chan struct{}
}

// startReader calls next whenever fd is readable, until that reports EAGAIN. After any other error it
// calls broken, and ends.
func startReader(fd int32, next func() error, broken func(error)) (*reader, error) {
	// The library closes its own descriptor. The flag is common to both.
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(own, true); err != nil {
		return nil, errors.Join(err, unix.Close(own))
	}
	r := &reader{file: os.NewFile(uintptr(own), "rdma events"), done: make(chan struct{})}
	conn, err := r.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	go func() {
		defer close(r.done)
		var failure error
		err := conn.Read(func(uintptr) bool {
			failure = takeAll(next)
			return failure != nil
		})
		// The poller takes the hang-up of a removed adapter for an error.
		if err != nil && failure == nil && !r.stopped() {
			failure = err
		}
		if failure != nil {
			broken(failure)
		}
	}()
	return r, nil
}

func (r *reader) stopped() bool {
	_, err := r.file.Stat()
	return errors.Is(err, os.ErrClosed)
}

// stop returns once next is called no more.
func (r *reader) stop() {
	_ = r.file.Close()
	<-r.done
}
