package sys

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// A blockingSocket is one that Go's poller watches.
type blockingSocket interface {
	io.ReadWriteCloser
	syscall.Conn
	SetDeadline(time.Time) error
}

// A ClosingSocket is a socket back in Go's poller for its last exchange. Finish
// belongs to one goroutine; the other methods may be called from any.
type ClosingSocket struct {
	file    blockingSocket
	secure  *secureStream
	written atomic.Int64 // by Finish
	backlog atomic.Int64 // as last seen
}

// Closing hands the socket over, and leaves s closed.
func (s *Socket) Closing() *ClosingSocket {
	c := &ClosingSocket{file: blocking(s.fd), secure: s.secure}
	*s = Socket{fd: noDescriptor}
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
	if err == nil && control(c.file, endOutput) == nil {
		c.written.Add(1) // TCP counts the end as a byte
	}
	if err == nil {
		err = drain(input)
	} else if PeerGone(err) { // the input may say why, but no longer shows the reset that the write has met
		err = cmp.Or(drain(io.MultiReader(input, failedReader{err})), err)
	}
	c.Backlog()
	return errors.Join(err, c.file.Close())
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// writeAtOnce sends what fits of b, even after Interrupt, and returns the rest. A
// cipher's closing record must go out wherever closing would have sent TCP's end.
func (c *ClosingSocket) writeAtOnce(b []byte) []byte {
	if len(b) > 0 {
		_ = control(c.file, func(fd descriptor) error { // an error meets the next write too
			NoteDeparture()
			n, err := result(sendBytes(fd, b))
			c.written.Add(int64(n))
			b = b[n:]
			return err
		})
	}
	return b
}

// Backlog returns how many of the bytes written before Closing the peer's TCP has yet
// to take. It turns negative as the peer takes what Finish writes. Unless the system
// [SeesAcknowledgements], what was written counts as taken.
func (c *ClosingSocket) Backlog() int {
	_ = control(c.file, func(fd descriptor) error { // once the socket is closed, the last value stands
		written := c.written.Load()
		c.backlog.Store(int64(unacknowledged(fd)) - written)
		return nil
	})
	return int(c.backlog.Load())
}

// Interrupt makes Finish give up.
func (c *ClosingSocket) Interrupt() {
	_ = c.file.SetDeadline(time.Unix(1, 0)) // it fails only once Finish is done
}
