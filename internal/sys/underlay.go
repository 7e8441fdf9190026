package sys

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// ErrTruncated means that a cipher's stream ended without the peer's closing record.
var ErrTruncated = errors.New("the encrypted stream was cut short: the peer's process ended, or something on the path broke in")

var errUnsent = errors.New("the peer asks for answers from TLS, but takes none")

const (
	// peekSize is the most ciphertext that one system call fetches.
	peekSize = 64 << 10
	// maxUnsent bounds the ciphertext that waits for room in the socket. Only the
	// cipher's own answers to a peer can come near it.
	maxUnsent = 4 * sealBatch
)

// An Underlay is the connection that a Cipher runs on. For the handshake it is the
// TCP connection itself. After [Underlay.TakeSocket] it never blocks: writes go to
// memory, since a cipher can't resume one that failed, and a read that finds nothing
// times out, which a cipher survives. It belongs to one goroutine at a time.
//
// A Poller can't see what a cipher has buffered. So input is only peeked at, and stays
// in the socket, keeping it readable, until the cipher asks for more.
type Underlay struct {
	Conn
	taken bool
	fd    descriptor
	file  io.Reader // the same descriptor, once reads may block again

	buffer  []byte
	input   []byte // the part of buffer that the cipher has yet to read
	peeked  int    // bytes that are both in buffer and still in the socket
	dry     bool   // the last peek reached the end of what had arrived
	arrived uint64

	output  []byte
	flushed int   // bytes of output that the socket has
	sent    int64 // bytes ever flushed
}

// NewUnderlay takes over a TCP connection.
func NewUnderlay(conn *net.TCPConn) *Underlay { return &Underlay{Conn: conn} }

// Read is for the cipher.
func (u *Underlay) Read(b []byte) (int, error) {
	switch {
	case !u.taken:
		return u.Conn.Read(b)
	case len(u.input) > 0:
	case u.file != nil:
		n, err := u.file.Read(b)
		return n, truncation(err)
	case u.dry:
		u.release()
		return 0, os.ErrDeadlineExceeded
	default:
		if err := u.peek(); err != nil {
			return 0, err
		}
	}
	n := copy(b, u.input)
	u.input = u.input[n:]
	return n, nil
}

// peek replaces the input, which must have been read, with what has arrived since.
func (u *Underlay) peek() error {
	u.release()
	n, err := readResult(peekBytes(u.fd, u.buffer))
	u.input, u.peeked, u.dry = u.buffer[:n], n, n < len(u.buffer)
	u.arrived += uint64(n)
	if n == 0 && err == nil {
		return os.ErrDeadlineExceeded
	}
	return truncation(err)
}

// release drops from the socket what has been peeked at.
func (u *Underlay) release() {
	if u.peeked > 0 {
		dropBytes(u.fd, u.buffer[:u.peeked])
		u.peeked = 0
	}
}

// truncation hides TCP's own endings, which anyone on the path can forge.
func truncation(err error) error {
	if PeerGone(err) {
		return ErrTruncated
	}
	return err
}

// Write is for the cipher.
func (u *Underlay) Write(b []byte) (int, error) {
	switch {
	case !u.taken:
		return u.Conn.Write(b)
	case u.file == nil && len(u.output) > maxUnsent:
		return 0, errUnsent
	}
	u.output = append(u.output, b...)
	return len(b), nil
}

// SetWriteDeadline is for the cipher, which sets one in the past as it closes. That must not reach
// the socket, which has yet to send what the cipher wrote.
func (u *Underlay) SetWriteDeadline(deadline time.Time) error {
	if u.taken {
		return nil
	}
	return u.Conn.SetWriteDeadline(deadline)
}

// flush gives the socket as much of the output as fits, and reports whether all did.
func (u *Underlay) flush() (bool, error) {
	if u.flushed == len(u.output) {
		return true, nil
	}
	NoteDeparture()
	n, err := result(sendBytes(u.fd, u.output[u.flushed:]))
	u.flushed, u.sent = u.flushed+n, u.sent+int64(n)
	if u.flushed < len(u.output) {
		return false, err
	}
	u.output, u.flushed = u.output[:0], 0
	return true, nil
}

// A Cipher is a record layer whose handshake is over, such as a *tls.Conn. Its Read
// returns io.EOF only after the peer's CloseWrite.
type Cipher interface {
	io.ReadWriter
	CloseWrite() error
}

// TakeSocket takes the TCP connection, and returns a socket whose bytes pass through
// cipher, which must run on u. The caller must close the socket.
func (u *Underlay) TakeSocket(cipher Cipher) (*Socket, error) {
	s, err := TakeSocket(u.Conn)
	if err != nil {
		return nil, err
	}
	u.taken, u.fd, u.buffer = true, s.fd, make([]byte, peekSize)
	s.secure = &secureStream{cipher: cipher, under: u}
	return s, nil
}
