package iwarp

import (
	"bytes"
	"testing"

	"github.com/darter-rdma/darter/internal/layout"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/pattern"
	"github.com/darter-rdma/darter/verbs"
)

// threeRuns selects 0 to 3, 8 to 11 and 16 to 19.
var threeRuns = pattern.MustCompile(pattern.Strided{Count: 3, Block: 4, Stride: 8})

var greeting = taggedSegment(rdmap.Write, verbs.Remote{Addr: rdmap.Greeting + rdmap.ExtensionVersion, Key: sinkSTag}, nil)

// ownGreeting is what Darter sends on this system.
var ownGreeting = segment{Header: greetingHeader}

func describe(p *pattern.Pattern, offset, n int) []byte {
	part, _ := (*layout.Layout)(p).AppendPart(nil, offset, n, layout.MaxPart)
	return part
}

func describedWrite(at verbs.Remote, p *pattern.Pattern, payload []byte) segment {
	return taggedSegment(rdmap.PatternWrite, at, append(describe(p, 0, len(payload)), payload...))
}

func (s *script) describedRead(from verbs.Remote, p *pattern.Pattern) segment {
	read := s.read(from, uint32(p.Size()))
	read.Control, read.payload = rdmap.PatternRead.Control(), append(read.payload, describe(p, 0, p.Size())...)
	return read
}

// greeted returns a peer that has taken e's greeting, and has said nothing.
func (e *end) greeted(crc bool) *peer {
	e.t.Helper()
	p, _, _, err := e.connect((&mpa.Startup{Reply: true, Revision: 2, Enhanced: true, CRC: crc, IRD: 2, PeerToPeer: true, RTR: mpa.RTRWrite}).Append(nil))
	rig.Check(e.t, err)
	p.expectBytes(p.encode(ownGreeting))
	return p
}

func TestOnlyAGreetingIsAnswered(t *testing.T) {
	for offset, answered := range map[uint64]bool{0: false, rdmap.Greeting: false, rdmap.Greeting + 1: true, rdmap.Greeting + 9: true} {
		e := newEnd(t, Options{})
		p, _, _ := e.accept((&mpa.Startup{Revision: 2, Enhanced: true, IRD: 2, ORD: 2, PeerToPeer: true, RTR: mpa.RTRWrite}).Append(nil))
		p.send(taggedSegment(rdmap.Write, verbs.Remote{Addr: offset}, nil))
		p.expectSilence()
		if p.send(p.read(verbs.Remote{}, 0)); answered {
			p.expectBytes(p.encode(ownGreeting))
		}
		p.expectTagged(rdmap.ReadResponse, elsewhere, nil)
		e.converse(p)
	}
}

func TestForeignPeerGetsARequestForEachRun(t *testing.T) {
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		e := newEnd(t, Options{})
		p, data, into := e.greeted(crc), noise(12, 1), e.blank(12)
		e.post(verbs.SendRequest{ID: 1, Op: verbs.OpWrite, Inline: data, Remote: elsewhere, RemotePattern: threeRuns},
			verbs.SendRequest{ID: 2, Op: verbs.OpRead, Local: allOf(into), Remote: elsewhere, RemotePattern: threeRuns})
		_, sink := p.expectRead() // which makes the peer speak
		p.expectSilence()
		p.send(taggedSegment(rdmap.ReadResponse, sink, nil))
		for i := range 3 {
			p.expectTagged(rdmap.Write, elsewhere.At(8*i), data[4*i:][:4])
		}
		e.expect(e.sends, verbs.Completion{ID: 1, Op: verbs.OpWrite, Len: 12})

		expectRun := func(i int) {
			var read rdmap.Read
			if rig.Check(t, read.Parse(p.expect(rdmap.ReadRequest).payload)); read.Size != 4 || read.SourceOffset != elsewhere.At(8*i).Addr {
				t.Fatalf("run %d is asked for with %+v", i, read)
			}
		}
		expectRun(0)
		expectRun(1)
		p.expectSilence() // it has agreed to two
		p.send(taggedSegment(rdmap.ReadResponse, sink, data[:4]))
		expectRun(2)
		p.send(taggedSegment(rdmap.ReadResponse, sink, data[4:8]), taggedSegment(rdmap.ReadResponse, sink, data[8:]))
		e.expect(e.sends, verbs.Completion{ID: 2, Op: verbs.OpRead, Len: 12})
		e.expectContent(into, data)
	})
}

func TestDarterGetsDescriptions(t *testing.T) {
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		e := newEnd(t, Options{})
		p, data, target := e.greeted(crc), noise(12, 1), e.blank(20)
		p.send(greeting, describedWrite(target.Remote(0), threeRuns, data), p.describedRead(target.Remote(0), threeRuns))
		p.expectTagged(rdmap.ReadResponse, elsewhere, data)
		e.expectContent(target, bytes.Join([][]byte{data[:4], data[4:8], data[8:]}, make([]byte, 4)))

		e.post(verbs.SendRequest{Op: verbs.OpWrite, Inline: data, Remote: elsewhere, RemotePattern: threeRuns})
		p.expectBytes(p.encode(describedWrite(elsewhere, threeRuns, data)))
	})
}

func TestDescriptionFromAForeignPeer(t *testing.T) {
	e := newEnd(t, Options{})
	p, target := e.greeted(false), e.blank(20)
	p.send(describedWrite(target.Remote(0), threeRuns, noise(12, 1)))
	p.expectTerminate(rdmap.UnexpectedOpcode)
	e.expectContent(target, make([]byte, 20))
}

func TestBadDescriptions(t *testing.T) {
	write := func(s *scene) segment { return describedWrite(s.target.Remote(0), threeRuns, s.data) }
	read := func(s *scene) segment { return s.p.describedRead(s.target.Remote(0), threeRuns) }
	for name, c := range map[string]struct {
		build func(*scene) segment
		cause rdmap.Cause
	}{
		"write-short": {resized(-1, write), rdmap.StreamCatastrophic},
		"write-long":  {resized(+1, write), rdmap.StreamCatastrophic},
		"write-empty": {func(s *scene) segment { return taggedSegment(rdmap.PatternWrite, s.target.Remote(0), nil) }, rdmap.StreamCatastrophic},
		"write-whose-later-run-leaves": {
			func(s *scene) segment { return describedWrite(s.target.Remote(1), threeRuns, s.data[:4]) }, rdmap.TaggedBoundsViolation,
		},
		"write-without-the-right": {func(s *scene) segment { return describedWrite(s.readOnly.Remote(0), threeRuns, s.data) }, rdmap.AccessViolation},
		"write-wrong-key":         {func(s *scene) segment { return describedWrite(s.wrongKey(), threeRuns, s.data) }, rdmap.TaggedInvalidSTag},
		"read-short":              {resized(-1, read), rdmap.StreamCatastrophic},
		"read-long":               {resized(+1, read), rdmap.StreamCatastrophic},
		"read-leaves":             {func(s *scene) segment { return s.p.describedRead(s.target.Remote(1), threeRuns) }, rdmap.BoundsViolation},
		"read-of-another-size": {func(s *scene) segment {
			bad := read(s)
			bad.payload[15]++
			return bad
		}, rdmap.StreamCatastrophic},
		"read-past-the-limit": {func(s *scene) segment {
			bad := read(s)
			bad.payload = append(bad.payload, make([]byte, layout.MaxPart)...)
			return bad
		}, rdmap.StreamCatastrophic},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{})
			s := &scene{end: e, p: e.greeted(false), data: noise(12, 1), target: e.blank(20), readOnly: e.region(make([]byte, 20), verbs.RemoteRead)}
			s.p.send(greeting, c.build(s))
			s.p.expectTerminate(c.cause)
			e.expectContent(s.target, make([]byte, 20))
			e.expectContent(s.readOnly, make([]byte, 20))
		})
	}
}
