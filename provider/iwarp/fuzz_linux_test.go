package iwarp

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// Keys differ from run to run, so an input names them by these stand-ins.
const (
	openKey     = 0x4F50454E
	readOnlyKey = 0x52454144
)

// How an input's CRCs are treated.
const (
	crcOff = iota
	crcAsGiven
	crcRepaired
	crcTreatments
)

const fuzzRegionSize = 2 * minDirect

func addStreams(f *testing.F) {
	open, readOnly := verbs.Remote{Addr: regionAddr, Key: openKey}, verbs.Remote{Addr: regionAddr, Key: readOnlyKey}
	sink := verbs.Remote{Key: sinkSTag}
	small, large := []byte("payload"), make([]byte, fuzzRegionSize)
	for _, build := range []func(*script) []segment{
		func(s *script) []segment {
			head, rest := s.message(rdmap.Send, small).cut(3)
			return []segment{head, rest, s.message(rdmap.SendInvalidate, small)}
		},
		func(s *script) []segment {
			return []segment{taggedSegment(rdmap.Write, open, small), s.message(rdmap.Immediate, make([]byte, 8))}
		},
		func(s *script) []segment {
			return []segment{s.read(readOnly, fuzzRegionSize), s.fetchAdd(open, 1), s.read(open, 5), s.fetchAdd(readOnly, 1)}
		},
		func(s *script) []segment {
			return []segment{s.atomicResult(1, 2), taggedSegment(rdmap.ReadResponse, sink, small), taggedSegment(rdmap.ReadResponse, sink, large)}
		},
		func(s *script) []segment { return []segment{s.message(rdmap.Send, large)} },
		func(s *script) []segment {
			return []segment{describedWrite(open, threeRuns, small), s.describedRead(readOnly, threeRuns), s.message(rdmap.Send, small)}
		},
		func(*script) []segment { return []segment{taggedSegment(rdmap.Write, open, large)} },
		func(s *script) []segment {
			return []segment{s.terminate(rdmap.Termination{Cause: rdmap.InvalidSTag, HasSegment: true, Segment: s.read(open, 1).Header, HasRead: true})}
		},
	} {
		s := new(script)
		stream := s.encode(build(s)...)
		f.Add(stream, uint8(crcOff), uint16(1000))
		f.Add(stream, uint8(crcRepaired), uint16(0xFFFF))
	}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"), uint8(crcAsGiven), uint16(0))
}

func replaceKey(stream []byte, standIn uint32, mr *verbs.MR) []byte {
	return bytes.ReplaceAll(stream, binary.BigEndian.AppendUint32(nil, standIn), binary.BigEndian.AppendUint32(nil, mr.Remote(0).Key))
}

// wholeFrames returns the frames that stream begins with, and what is left.
func wholeFrames(stream []byte) (frames [][]byte, rest []byte) {
	for len(stream) >= mpa.LengthSize && len(stream) >= mpa.FrameSize(mpa.Length(stream)) {
		size := mpa.FrameSize(mpa.Length(stream))
		frames, stream = append(frames, stream[:size]), stream[size:]
	}
	return frames, stream
}

// FuzzStream feeds arbitrary bytes to an established connection that has requests of
// every kind outstanding.
func FuzzStream(f *testing.F) {
	addStreams(f)
	f.Fuzz(func(t *testing.T, stream []byte, treatment uint8, chunk uint16) {
		treatment %= crcTreatments
		x := newExposed(t, unix.SOCK_STREAM, treatment != crcOff)
		x.inspect(func(c *conn) { c.dialect = extended })
		secret := noise(fuzzRegionSize, 1)
		readOnly := x.region(secret, verbs.RemoteRead)
		stream = replaceKey(replaceKey(stream, openKey, x.blank(fuzzRegionSize)), readOnlyKey, readOnly)
		if treatment == crcRepaired {
			frames, _ := wholeFrames(stream)
			for _, b := range frames {
				copy(b, x.p.enclose(b[mpa.LengthSize:][:mpa.Length(b)]))
			}
		}

		requests := []verbs.SendRequest{
			{ID: 0, Op: verbs.OpFetchAdd, Local: allOf(x.blank(8))},
			{ID: 1, Op: verbs.OpRead, Local: allOf(x.blank(7))},
			{ID: 2, Op: verbs.OpRead, Local: scattered(x.blank(fuzzRegionSize))},
			{ID: 3, Op: verbs.OpSend},
			{ID: 4, Op: verbs.OpRead, Local: allOf(x.blank(20)), LocalPattern: threeRuns, RemotePattern: threeRuns},
		}
		receives := []verbs.RecvRequest{{ID: 0, Local: scattered(x.blank(fuzzRegionSize))}, {ID: 1, Local: allOf(x.blank(20)), Pattern: threeRuns}, {ID: 2}}
		x.post(requests...)
		_, err := x.qp.PostRecv(receives)
		rig.Check(t, err)

		for b := range slices.Chunk(stream, int(chunk)+1) {
			x.feed(b)
		}
		x.p.hangUp()
		output, err := io.ReadAll(x.p.conn)
		rig.Check(t, err)

		if x.ending() == nil {
			t.Error("the connection ended without a reason")
		}
		x.expectEachOnce(x.sends, len(requests))
		x.expectEachOnce(x.arrivals, len(receives))
		x.expectContent(readOnly, secret)
		frames, rest := wholeFrames(output)
		for i, b := range frames {
			if x.p.decode(b).Control == rdmap.Terminate.Control() && (i < len(frames)-1 || len(rest) > 0) {
				t.Error("something follows a Terminate")
			}
		}
	})
}

// expectEachOnce checks that the requests numbered from 0 to n-1 have completed, in order.
func (e *end) expectEachOnce(cq *verbs.CQ, n int) {
	e.t.Helper()
	completions := make([]verbs.Completion, n+1)
	got, err := cq.Poll(completions)
	if rig.Check(e.t, err); got != n {
		e.t.Fatalf("%d requests have the completions %+v", n, completions[:got])
	}
	for i, c := range completions[:n] {
		if c.ID != uint64(i) {
			e.t.Fatalf("completions out of order: %+v", completions[:n])
		}
	}
}
