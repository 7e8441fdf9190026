package iwarp

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// A segment is the content of a frame.
type segment struct {
	ddp.Header
	payload []byte
}

func (s segment) ulpdu() []byte {
	b := make([]byte, s.Size())
	s.Put(b)
	return append(b, s.payload...)
}

// with returns a changed copy of s.
func (s segment) with(change func(*ddp.Header)) segment {
	change(&s.Header)
	return s
}

// cut returns a message as two segments.
func (s segment) cut(at int) (head, rest segment) {
	head, rest = s, s
	head.Last, head.payload = false, s.payload[:at]
	rest.Offset, rest.payload = s.Offset+uint64(at), s.payload[at:]
	return head, rest
}

func taggedSegment(opcode rdmap.Opcode, at verbs.Remote, payload []byte) segment {
	return segment{ddp.Header{Tagged: true, Last: true, Control: opcode.Control(), STag: at.Key, Offset: at.Addr}, payload}
}

// A script builds the frames of one direction of a connection.
type script struct {
	crc bool
	msn [rdmap.Queues]uint32
}

// message returns the next untagged message of its queue.
func (s *script) message(opcode rdmap.Opcode, payload []byte) segment {
	queue := opcode.Queue()
	s.msn[queue]++
	return segment{ddp.Header{Last: true, Control: opcode.Control(), Queue: queue, MSN: s.msn[queue]}, payload}
}

func (s *script) read(from verbs.Remote, size uint32) segment {
	payload := make([]byte, rdmap.ReadSize)
	(&rdmap.Read{SinkSTag: elsewhere.Key, SinkOffset: elsewhere.Addr, Size: size, SourceSTag: from.Key, SourceOffset: from.Addr}).Put(payload)
	return s.message(rdmap.ReadRequest, payload)
}

func (s *script) fetchAdd(at verbs.Remote, add uint64) segment {
	payload := make([]byte, rdmap.AtomicSize)
	(&rdmap.Atomic{Op: rdmap.FetchAdd, STag: at.Key, Offset: at.Addr, Data: add}).Put(payload)
	return s.message(rdmap.AtomicRequest, payload)
}

func (s *script) atomicResult(id uint32, original uint64) segment {
	payload := make([]byte, rdmap.AtomicResultSize)
	(&rdmap.AtomicResult{ID: id, Original: original}).Put(payload)
	return s.message(rdmap.AtomicResponse, payload)
}

func (s *script) terminate(t rdmap.Termination) segment {
	payload := make([]byte, rdmap.MaxTerminationSize)
	return s.message(rdmap.Terminate, payload[:t.Put(payload)])
}

func (s *script) enclose(ulpdu []byte) []byte {
	b := make([]byte, mpa.FrameSize(len(ulpdu)))
	mpa.PutLength(b, len(ulpdu))
	if n := mpa.LengthSize + copy(b[mpa.LengthSize:], ulpdu); s.crc {
		mpa.SealTrailer(b[n:], mpa.UpdateCRC(0, b[:n]))
	}
	return b
}

func (s *script) encode(segments ...segment) (stream []byte) {
	for _, each := range segments {
		stream = append(stream, s.enclose(each.ulpdu())...)
	}
	return stream
}

// A peer is the other end of a connection: a socket that a test drives by hand.
type peer struct {
	script
	t    *testing.T
	conn net.Conn
}

func newPeer(t *testing.T, conn net.Conn) *peer {
	t.Cleanup(func() { _ = conn.Close() })
	rig.Check(t, conn.SetDeadline(time.Now().Add(testPatience)))
	return &peer{t: t, conn: conn}
}

func (p *peer) write(b []byte) {
	p.t.Helper()
	_, err := p.conn.Write(b)
	rig.Check(p.t, err)
}

func (p *peer) send(segments ...segment) {
	p.t.Helper()
	p.write(p.encode(segments...))
}

func (p *peer) hangUp() {
	p.t.Helper()
	rig.Check(p.t, p.conn.(interface{ CloseWrite() error }).CloseWrite())
}

func (p *peer) take(n int) []byte {
	p.t.Helper()
	b := make([]byte, n)
	_, err := io.ReadFull(p.conn, b)
	rig.Check(p.t, err)
	return b
}

func (p *peer) expectBytes(want []byte) {
	p.t.Helper()
	if got := p.take(len(want)); !bytes.Equal(got, want) {
		p.t.Fatalf("the peer got\n%x, want\n%x", got, want)
	}
}

func (p *peer) startup() mpa.Startup {
	p.t.Helper()
	b := p.take(mpa.StartupHeaderSize)
	size, err := mpa.StartupSize(b)
	rig.Check(p.t, err)
	s, err := mpa.ParseStartup(append(b, p.take(size-len(b))...))
	rig.Check(p.t, err)
	return s
}

// next reads a frame, and checks its padding and its CRC field.
func (p *peer) next() segment {
	p.t.Helper()
	b := p.take(mpa.LengthSize)
	b = append(b, p.take(mpa.FrameSize(mpa.Length(b))-len(b))...)
	return p.decode(b)
}

func (p *peer) decode(b []byte) (s segment) {
	p.t.Helper()
	ulpdu := b[mpa.LengthSize:][:mpa.Length(b)]
	if !bytes.Equal(b, p.enclose(ulpdu)) {
		p.t.Fatalf("a frame has a wrong trailer: %.64x", b)
	}
	rig.Check(p.t, s.Parse(ulpdu))
	s.payload = ulpdu[s.Size():]
	return s
}

func (p *peer) expect(opcode rdmap.Opcode) segment {
	p.t.Helper()
	s := p.next()
	if s.Control != opcode.Control() || s.Tagged != opcode.Tagged() || s.Queue != opcode.Queue() {
		p.t.Fatalf("the peer got %+v with %.64x, want a %v", s.Header, s.payload, opcode)
	}
	return s
}

// expectTagged reads a whole tagged message for the given place.
func (p *peer) expectTagged(opcode rdmap.Opcode, at verbs.Remote, want []byte) {
	p.t.Helper()
	var got []byte
	for last := false; !last; {
		s := p.expect(opcode)
		if s.STag != at.Key || s.Offset != at.Addr+uint64(len(got)) {
			p.t.Fatalf("%+v isn't byte %d at %+v", s.Header, len(got), at)
		}
		got, last = append(got, s.payload...), s.Last
	}
	if !bytes.Equal(got, want) {
		p.t.Fatalf("the peer got %d bytes, %.64x; want %d, %.64x", len(got), got, len(want), want)
	}
}

// expectRead reads a Read Request, and returns it and where its response goes.
func (p *peer) expectRead() (_ segment, sink verbs.Remote) {
	p.t.Helper()
	s := p.expect(rdmap.ReadRequest)
	var read rdmap.Read
	rig.Check(p.t, read.Parse(s.payload))
	return s, verbs.Remote{Addr: read.SinkOffset, Key: read.SinkSTag}
}

// expectAtomic reads an Atomic Request, and returns its identifier.
func (p *peer) expectAtomic() uint32 {
	p.t.Helper()
	var request rdmap.Atomic
	rig.Check(p.t, request.Parse(p.expect(rdmap.AtomicRequest).payload))
	return request.ID
}

// expectTerminate reads a Terminate and the end of the stream.
func (p *peer) expectTerminate(cause rdmap.Cause) rdmap.Termination {
	p.t.Helper()
	return p.checkTerminate(p.next(), cause)
}

func (p *peer) checkTerminate(s segment, cause rdmap.Cause) (t rdmap.Termination) {
	p.t.Helper()
	if s.Header != (ddp.Header{Last: true, Control: rdmap.Terminate.Control(), Queue: rdmap.QueueTerminate, MSN: 1}) {
		p.t.Fatalf("the peer got %+v, want a Terminate", s.Header)
	}
	if rig.Check(p.t, t.Parse(s.payload)); t.Cause != cause {
		p.t.Fatalf("the Terminate says %q, want %q", t.Cause, cause)
	}
	p.expectEnd()
	return t
}

func (p *peer) expectEnd() {
	p.t.Helper()
	if rest, err := io.ReadAll(p.conn); len(rest) > 0 || err != nil {
		p.t.Fatalf("the peer got %.64x and the error %v, want the end of the stream", rest, err)
	}
	rig.Check(p.t, p.conn.Close())
}

// expectSilence can miss a frame that comes late, but never fails without cause.
func (p *peer) expectSilence() {
	p.t.Helper()
	rig.Check(p.t, p.conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	b := make([]byte, 64)
	if n, err := p.conn.Read(b); !errors.Is(err, os.ErrDeadlineExceeded) {
		p.t.Fatalf("the peer got %x and the error %v, want nothing", b[:n], err)
	}
	rig.Check(p.t, p.conn.SetReadDeadline(time.Now().Add(testPatience)))
}

// dial has a peer send request to a listener on e's device.
func (e *end) dial(request []byte) (*peer, *verbs.Listener) {
	e.t.Helper()
	listener, err := e.device.Listen("127.0.0.1:0", verbs.ListenOptions{HandshakeTimeout: testPatience})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, listener)
	conn, err := net.Dial("tcp", listener.Addr().String())
	rig.Check(e.t, err)
	p := newPeer(e.t, conn)
	p.write(request)
	return p, listener
}

// accept makes e the responder to a peer that sends request.
func (e *end) accept(request []byte) (_ *peer, reply mpa.Startup, _ verbs.ConnInfo) {
	e.t.Helper()
	p, listener := e.dial(request)
	pending, err := listener.Next(e.ctx)
	rig.Check(e.t, err)
	rig.Check(e.t, pending.Accept(e.ctx, e.qp, verbs.ConnOptions{}))
	reply = p.startup()
	p.crc = reply.CRC
	return p, reply, pending.Info()
}

// connect makes e the initiator to a peer that answers with reply.
func (e *end) connect(reply []byte) (_ *peer, request mpa.Startup, info verbs.ConnInfo, _ error) {
	e.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Check(e.t, err)
	rig.CloseAtEnd(e.t, listener)
	rig.Check(e.t, listener.SetDeadline(time.Now().Add(testPatience)))
	result := make(chan error, 1)
	go func() {
		var err error
		info, err = e.qp.Connect(e.ctx, listener.Addr().String(), verbs.ConnOptions{})
		result <- err
	}()
	conn, err := listener.Accept()
	rig.Check(e.t, err)
	p := newPeer(e.t, conn)
	request = p.startup()
	p.write(reply)
	parsed, _ := mpa.ParseStartup(reply) // some are meant to be malformed
	p.crc = request.CRC || parsed.CRC
	err = <-result
	return p, request, info, err
}

// connected returns a peer with which e may exchange anything.
func (e *end) connected(crc bool) *peer {
	e.t.Helper()
	p, _, _, err := e.connect((&mpa.Startup{Reply: true, Revision: 2, Enhanced: true, CRC: crc, IRD: 16}).Append(nil))
	rig.Check(e.t, err)
	return p
}
