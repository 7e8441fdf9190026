package iwarp

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/channel/channeltest"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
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

// openings are the ways in which a connection can start. In all but the first it is muted until the first frame:
// a responder waits for that, and an initiator holds its ready-to-receive message back.
var openings = []terms{
	{initiator: true},
	{initiator: true, rtr: mpa.RTRWrite},
	{initiator: true, rtr: mpa.RTRRead},
	{},
	{rtr: mpa.RTRWrite},
	{rtr: mpa.RTRRead},
	{rtr: mpa.RTRSend},
}

// firstFrames returns what an honest peer begins with.
func (s *script) firstFrames(opening terms) []segment {
	switch {
	case opening.rtr == mpa.RTRWrite:
		return []segment{{Header: greetingHeader}}
	case opening.rtr == mpa.RTRRead && opening.initiator:
		return []segment{taggedSegment(rdmap.ReadResponse, verbs.Remote{Key: sinkSTag}, nil)}
	case opening.rtr == mpa.RTRRead:
		return []segment{s.read(verbs.Remote{}, 0)}
	case opening.rtr == mpa.RTRSend:
		return []segment{s.message(rdmap.Send, nil)}
	}
	return nil
}

// The tags that a channel has receives for.
const (
	shortTag = iota
	longTag
	patternTag
)

// letter returns a channel's message in one frame.
func (s *script) letter(kind message.Kind, word uint64, payload []byte) segment {
	var header [message.HeaderSize]byte
	message.Header{Kind: kind, Word: word, Length: uint32(len(payload))}.Put(header[:])
	return s.message(rdmap.Send, append(header[:], payload...))
}

// longLetter returns one whose header has a frame of its own, and whose payload has two.
func (s *script) longLetter(kind message.Kind, word uint64, payload []byte) []segment {
	header, rest := s.letter(kind, word, payload).cut(message.HeaderSize)
	first, last := rest.cut(3)
	return []segment{header, first, last}
}

func addLetters(f *testing.F) {
	small, large := make([]byte, threeRuns.Size()), make([]byte, fuzzRegionSize)
	for _, build := range []func(*script) []segment{
		func(s *script) []segment {
			return []segment{
				s.letter(message.Tagged, shortTag, small), s.letter(message.Tagged, patternTag, small), s.letter(message.Offer, 0, small),
				taggedSegment(rdmap.Write, verbs.Remote{Addr: regionAddr, Key: openKey}, small), s.letter(message.Tagged, shortTag, nil),
			}
		},
		func(s *script) []segment {
			return slices.Concat(s.longLetter(message.Tagged, patternTag, small), s.longLetter(message.Offer, 0, small), s.longLetter(message.Tagged, shortTag, small))
		},
		func(s *script) []segment { return s.longLetter(message.Tagged, longTag, large) },
		func(s *script) []segment { return s.longLetter(message.Data, 0, large) },
	} {
		s := new(script)
		stream := s.encode(build(s)...)
		f.Add(stream, uint8(0), true, uint8(crcOff), uint16(1000))
		f.Add(stream, uint8(0), true, uint8(crcRepaired), uint16(0xFFFF))
	}
}

func addOpenings(f *testing.F) {
	for i, opening := range openings {
		s := new(script)
		f.Add(s.encode(append(s.firstFrames(opening), s.message(rdmap.Send, []byte("payload")))...), uint8(i), false, uint8(crcRepaired), uint16(9))
	}
}

// offload makes a channel of the connection, with a receive for each tag.
func (x *exposed) offload(client *channeltest.Client) {
	inlet := &client.Inlet
	client.Expect(&inlet.Own, shortTag, 7)
	client.Expect(inlet.Recent, longTag, fuzzRegionSize)
	client.ExpectPattern(inlet.Recent, patternTag, (*layout.Layout)(threeRuns))
	c, err := driver.Behind(x.qp).(channel.Offloader).Offload(inlet)
	rig.Check(x.t, err)
	c.Link().Client = client
	c.Link().Release()
}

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
		f.Add(stream, uint8(0), false, uint8(crcOff), uint16(1000))
		f.Add(stream, uint8(0), false, uint8(crcRepaired), uint16(0xFFFF))
	}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"), uint8(0), false, uint8(crcAsGiven), uint16(0))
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

// FuzzStream feeds arbitrary bytes to a connection that has requests of every kind outstanding,
// after each of the openings, and with or without tag offload.
func FuzzStream(f *testing.F) {
	addStreams(f)
	addOpenings(f)
	addLetters(f)
	f.Fuzz(func(t *testing.T, stream []byte, opening uint8, offload bool, treatment uint8, chunk uint16) {
		treatment %= crcTreatments
		agreed, client := openings[int(opening)%len(openings)], channeltest.NewClient(t)
		agreed.crc = treatment != crcOff
		var told []bool
		x := newExposedOn(t, unix.SOCK_STREAM, agreed, staging{holds: true, onReady: func(ready bool) { told = append(told, ready) }})
		if agreed.rtr != mpa.RTRWrite { // or else the first frame decides
			x.inspect(func(c *conn) { c.dialect = extended })
		}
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
		if rig.Check(t, err); offload {
			x.offload(client)
		}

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
		if !agreed.initiator && len(told) != 1 {
			t.Errorf("whether the peer got ready was told as %v", told)
		}
		unspent := len(stream)
		for _, m := range client.Messages {
			if unspent -= wholeHead + m.Len; unspent < 0 {
				t.Error("a message has finished without all its bytes")
			}
		}
		frames, rest := wholeFrames(output)
		for i, b := range frames {
			switch terminates := x.p.decode(b).Control == rdmap.Terminate.Control(); {
			case terminates && (i < len(frames)-1 || len(rest) > 0):
				t.Error("something follows a Terminate")
			case !terminates && slices.Contains(told, false):
				t.Error("a frame was sent to a peer that never got ready")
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
