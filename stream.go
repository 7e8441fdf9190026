package darter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/stream"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// A Stream is a [net.Conn] on a connection of its own, and like any is safe for concurrent use.
// Its errors, but for io.EOF, are [*net.OpError]. A deadline ends a call, and never the stream. Up to
// 3.75 MiB wait for the reader, and beyond that writes block.
type Stream struct {
	peer                        *Peer
	reading, writing            sync.Mutex
	readDeadline, writeDeadline stream.Deadline

	// These belong to the owner of the link.
	ring        stream.Ring
	reader      *op    // the Read that waits
	direct      []byte // the part of its buffer that the message under way starts in
	finished    bool   // the peer has closed its direction
	writeClosed bool
	closed      bool
}

// DialStream connects to the listener from [Node.ListenStream] at address, as [Node.Dial] does.
// The connection is a [*Stream], which the caller must close. DialStream has the signature that
// gRPC's WithContextDialer takes.
func (n *Node) DialStream(ctx context.Context, address string) (net.Conn, error) {
	p, err := n.dial(ctx, address, handshake.Stream)
	if err != nil {
		return nil, err
	}
	return p.stream, nil
}

// ListenStream is [Node.Listen] for streams. Each connection is a [*Stream]. Only [Node.DialStream]
// can connect to it, and a plain TCP client can't.
func (n *Node) ListenStream(address string) (net.Listener, error) {
	ln, err := n.listen(address, handshake.Stream)
	if err != nil {
		return nil, err
	}
	return streamListener{ln}, nil
}

type streamListener struct{ *Listener }

const network = "darter"

func (ln streamListener) Accept() (net.Conn, error) {
	p, err := ln.Listener.Accept(context.Background())
	if err != nil {
		return nil, &net.OpError{Op: "accept", Net: network, Addr: ln.Addr(), Err: errNetClosed}
	}
	return p.stream, nil
}

func (ln streamListener) Addr() net.Addr { return net.TCPAddrFromAddrPort(ln.Listener.Addr()) }

// errNetClosed is what both this package's users and package net's look for.
var errNetClosed error = closedError{}

type closedError struct{}

func (closedError) Error() string   { return net.ErrClosed.Error() }
func (closedError) Unwrap() []error { return []error{net.ErrClosed, ErrClosed} }

func (s *Stream) opError(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // io.EOF is never wrapped
		return err
	}
	if errors.Is(err, ErrClosed) {
		err = errNetClosed
	}
	return &net.OpError{Op: op, Net: network, Source: s.LocalAddr(), Addr: s.RemoteAddr(), Err: err}
}

// Read implements net.Conn. It returns io.EOF only if the peer has closed its direction, and an
// [ErrDisconnected] if the connection ended otherwise.
func (s *Stream) Read(b []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	p := s.peer
	p.lock()
	n, err := s.read(b)
	p.stats.BytesReceived += uint64(n)
	p.unhold(0, n)
	p.leave()
	return n, s.opError("read", err)
}

func (s *Stream) read(b []byte) (int, error) {
	p := s.peer
	switch {
	case s.closed || p.node.closed():
		return 0, ErrClosed
	case s.readDeadline.Err() != nil:
		return 0, os.ErrDeadlineExceeded
	case len(b) == 0:
		return 0, nil
	case s.ring.Len() > 0:
		p.link.Claim() // or the background would keep the reader behind for ever
		return s.ring.Read(b), nil
	}
	if !s.finished && p.err == nil {
		o := p.newOp(actRead, b)
		s.reader, o.Len = o, 0
		p.wait(&s.readDeadline, o)
		if !p.ended {
			s.ring.Fill(s.direct) // the rest of that message is for a later Read
		}
		s.reader, s.direct = nil, nil
		if !o.done() {
			p.finish(o)
		}
		if n := o.Len; p.recycle(o) == nil && n > 0 {
			return n, nil
		}
	}
	switch {
	case s.closed:
		return 0, ErrClosed
	case s.finished:
		return 0, io.EOF
	case p.err != nil:
		return 0, p.err
	}
	return 0, os.ErrDeadlineExceeded
}

// maxFollower is the longest message that a Read that has something already goes on to take.
// A longer one may be slow to arrive.
const maxFollower = 32 << 10

// begin, sink and finish take a message. While a Read waits, that goes straight to its buffer.
func (s *Stream) begin(length int) bool {
	p, vacant := s.peer, []byte(nil)
	if o := s.reader; o != nil && s.ring.Len() == 0 {
		vacant = o.Buf[o.Len:]
	}
	if p.inlet.Enough() && length > min(len(vacant), maxFollower) {
		return false
	}
	if s.finished {
		return p.violate("bytes after the end of its stream")
	}
	if !p.hold(0, length) {
		return false
	}
	s.ring.Reserve(length)
	s.direct = vacant[:min(len(vacant), length)]
	return true
}

func (s *Stream) sink(offset int) []byte {
	if offset < len(s.direct) {
		return s.direct[offset:]
	}
	return s.ring.Reserved(offset)
}

func (s *Stream) finish() {
	s.ring.Commit(len(s.direct))
	if o := s.reader; o != nil {
		o.Len += len(s.direct)
		if o.Len += s.ring.Read(o.Buf[o.Len:]); o.Len > 0 {
			s.wakeReader()
		}
	}
	s.direct = nil
}

func (s *Stream) wakeReader() {
	if o := s.reader; o != nil && !o.done() {
		s.peer.finish(o)
	}
}

// Write implements net.Conn.
func (s *Stream) Write(b []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	p := s.peer
	p.lock()
	n, err := s.write(&s.writeDeadline, actWrite, b)
	p.leave()
	return n, s.opError("write", err)
}

var errWriteClosed = fmt.Errorf("%w: the stream has been closed for writing", io.ErrClosedPipe)

func (s *Stream) write(stop interrupter, action action, b []byte) (int, error) {
	p := s.peer
	switch {
	case s.closed && action == actWrite:
		return 0, ErrClosed
	case s.writeClosed && action == actWrite:
		return 0, errWriteClosed
	case stop.Err() != nil:
		return 0, os.ErrDeadlineExceeded
	}
	o := p.newOp(action, b)
	o.Len = 0
	p.start(o, &p.sends)
	if p.settle(); !o.done() {
		p.wait(stop, o)
	}
	p.cancel(o, os.ErrDeadlineExceeded)
	n := o.Len
	return n, p.recycle(o)
}

func (p *Peer) issueWrite(o *op) verdict {
	if o.action == actCloseWrite && !p.stream.writeClosed {
		if !p.sendControl(&message.Control{Kind: message.Finish}) {
			return full
		}
		p.stream.writeClosed = true
	}
	for o.Len < len(o.Buf) {
		n := min(len(o.Buf)-o.Len, p.traits.MaxSend, p.credit.bytes)
		if n == 0 {
			return held
		}
		if !p.send(message.Stream, 0, o.Buf[o.Len:][:n]) {
			return full
		}
		o.Len += n
		p.stats.BytesSent += uint64(n)
		if p.credit.bytes -= n; p.credit.bytes == 0 {
			p.stats.Stalls++
		}
	}
	return p.conclude(o)
}

// CloseWrite ends this direction: the peer reads io.EOF after what has been written. Reading
// goes on.
func (s *Stream) CloseWrite() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	p := s.peer
	p.lock()
	defer p.leave()
	_, err := s.write(context.Background(), actCloseWrite, nil)
	return s.opError("close", err)
}

// Close implements net.Conn. What has been written is still delivered, as by [Peer.Close].
func (s *Stream) Close() error {
	if !s.sayFinish() {
		return s.opError("close", ErrClosed)
	}
	return s.opError("close", s.peer.Close())
}

// sayFinish ends the calls under way and this direction, and reports whether the stream was
// still open. It takes the link itself.
func (s *Stream) sayFinish() bool {
	p := s.peer
	p.lock()
	defer p.leave()
	if s.closed {
		return false
	}
	s.closed = true
	s.wakeReader()
	for o := p.sends.first; o != nil; o = p.sends.first {
		p.cancel(o, ErrClosed)
	}
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_, _ = s.write(ctx, actCloseWrite, nil) // without it the peer reads an error in place of io.EOF
	return true
}

// LocalAddr implements net.Conn. It is a *net.TCPAddr, whatever the transport.
func (s *Stream) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(s.peer.local) }

// RemoteAddr implements net.Conn. It is a *net.TCPAddr, whatever the transport.
func (s *Stream) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(s.peer.remote) }

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	s.readDeadline.Set(t)
	s.writeDeadline.Set(t)
	return nil
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.readDeadline.Set(t)
	return nil
}

// SetWriteDeadline implements net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.writeDeadline.Set(t)
	return nil
}

// Route is [Peer.Route].
func (s *Stream) Route() Route { return s.peer.Route() }

// Stats is [Peer.Stats].
func (s *Stream) Stats() Stats { return s.peer.Stats() }
