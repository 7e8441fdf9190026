package iwarp

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// framesInNextCall counts the frames of one system call. It needs sockets that keep
// the boundaries of messages.
func (p *peer) framesInNextCall() (frames int) {
	p.t.Helper()
	b := make([]byte, 1<<20)
	n, err := p.conn.Read(b)
	rig.Check(p.t, err)
	for b = b[:n]; len(b) > 0; frames++ {
		size := mpa.FrameSize(mpa.Length(b))
		p.decode(b[:size])
		b = b[size:]
	}
	return frames
}

func TestSmallPostsShareSystemCall(t *testing.T) {
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		x := newExposed(t, unix.SOCK_SEQPACKET, crc)
		mr := x.blank(64)
		batch := slices.Repeat([]verbs.SendRequest{
			{Op: verbs.OpSend, Inline: []byte("inline")},
			{Op: verbs.OpWrite, Local: allOf(mr), Remote: elsewhere},
			{Op: verbs.OpSend, Local: scattered(mr)},
		}, 32)
		batch = append(batch, verbs.SendRequest{Op: verbs.OpRead, Local: allOf(mr), Remote: elsewhere})
		x.post(batch...)
		if got := x.p.framesInNextCall(); got != len(batch) {
			t.Errorf("the first system call carried %d of %d frames", got, len(batch))
		}
	})
}

func TestSmallResponsesShareSystemCall(t *testing.T) {
	const reads = 4
	x := newExposed(t, unix.SOCK_SEQPACKET, false)
	mr := x.blank(64)
	var requests []segment
	for range reads {
		requests = append(requests, x.p.read(mr.Remote(0), 64))
	}
	x.p.send(requests...)
	if got := x.p.framesInNextCall(); got != reads {
		t.Errorf("the first system call carried %d of %d responses", got, reads)
	}
}

// copied returns how many bytes of a payload that repeats marker are in a buffer.
// Framing can't pass for a run of 8.
func copied(buffer []byte) int {
	return 8 * bytes.Count(buffer[:cap(buffer)], bytes.Repeat([]byte{marker}, 8))
}

const marker = 0xA5

func TestLargePayloadsLeaveInPlace(t *testing.T) {
	data := bytes.Repeat([]byte{marker}, 1<<20)
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		for _, opcode := range []rdmap.Opcode{rdmap.Send, rdmap.Write, rdmap.ReadResponse} {
			x := newExposed(t, unix.SOCK_STREAM, crc)
			source := x.region(data, fullAccess)
			switch opcode {
			case rdmap.Send:
				x.post(verbs.SendRequest{Op: verbs.OpSend, Local: allOf(source)})
			case rdmap.Write:
				x.post(verbs.SendRequest{Op: verbs.OpWrite, Local: allOf(source), Remote: elsewhere})
			default:
				x.p.send(x.p.read(source.Remote(0), uint32(len(data))))
			}
			var got []byte
			for len(got) < len(data) {
				got = append(got, x.p.expect(opcode).payload...)
			}
			if !bytes.Equal(got, data) {
				t.Errorf("a %v arrived changed", opcode)
			}
			// The CRC of memory that the program may be changing must be of a copy.
			wantCopy := crc && opcode == rdmap.ReadResponse
			x.inspect(func(c *conn) {
				if n := copied(c.out.staged); n > 0 != wantCopy {
					t.Errorf("%d bytes of a %v are in the staging buffer", n, opcode)
				}
			})
		}
	})
}

func TestLargePayloadsArriveInPlace(t *testing.T) {
	const frames, frameSize = 8, 60_000
	data := bytes.Repeat([]byte{marker}, frames*frameSize)
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		for _, opcode := range []rdmap.Opcode{rdmap.Send, rdmap.Write, rdmap.ReadResponse} {
			x := newExposed(t, unix.SOCK_STREAM, crc)
			into := x.blank(len(data))
			rest := taggedSegment(rdmap.Write, into.Remote(0), data)
			switch opcode {
			case rdmap.Send:
				x.postRecv(allOf(into))
				rest = x.p.message(opcode, data)
			case rdmap.ReadResponse:
				x.post(verbs.SendRequest{Op: verbs.OpRead, Local: allOf(into), Remote: elsewhere})
				_, sink := x.p.expectRead()
				rest = taggedSegment(opcode, sink, data)
			}
			var stream []byte
			for range frames - 1 {
				var head segment
				head, rest = rest.cut(frameSize)
				stream = append(stream, x.p.encode(head)...)
			}
			stream = append(stream, x.p.encode(rest)...)

			// A write is visible as it lands, so its CRC is checked first.
			wantCopy := crc && opcode == rdmap.Write
			expectCopied := func(most int) {
				x.inspect(func(c *conn) {
					if n := copied(c.in.buffer); n > most != wantCopy {
						t.Errorf("%d bytes of a %v are in the receive buffer", n, opcode)
					}
				})
			}
			// Until it has seen a large frame, the conn reads all that it can into its buffer.
			const header, half = mpa.LengthSize + ddp.UntaggedSize, frameSize / 2
			x.feed(stream[:header])
			x.feed(stream[header:half])
			expectCopied(0)
			// From then on, only the bytes around a seam between frames pass through it.
			for chunk := range slices.Chunk(stream[half:], 100_000) {
				x.feed(chunk)
			}
			expectCopied(4 * glance)
			x.expectContent(into, data)
		}
	})
}
