package iwarp

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

// A scene is a connection on which the peer is about to misbehave.
type scene struct {
	*end
	p *peer
	// data is a payload that just fits each region. No bad frame may change target
	// or readOnly.
	data                    []byte
	target, readOnly, inbox *verbs.MR
	// pending is the status due to the request that is outstanding, if there is one.
	pending *verbs.Status
}

// send returns a send of data, for which a receive is posted.
func (s *scene) send(opcode rdmap.Opcode) segment {
	s.postRecv(allOf(s.inbox))
	return s.p.message(opcode, s.data)
}

func (s *scene) write(at verbs.Remote) segment { return taggedSegment(rdmap.Write, at, s.data) }

func (s *scene) read(at verbs.Remote) segment { return s.p.read(at, uint32(len(s.data))) }

// response starts a read of len(data)+extra bytes, and returns a response of data.
func (s *scene) response(extra int) segment {
	s.post(verbs.SendRequest{Op: verbs.OpRead, Local: allOf(s.blank(len(s.data) + extra)), Remote: elsewhere})
	s.pending = new(verbs.StatusBadResponse)
	_, sink := s.p.expectRead()
	return taggedSegment(rdmap.ReadResponse, sink, s.data)
}

// atomic starts an atomic, and returns its identifier.
func (s *scene) atomic() uint32 {
	s.post(verbs.SendRequest{Op: verbs.OpFetchAdd, Local: allOf(s.blank(8)), Remote: elsewhere})
	s.pending = new(verbs.StatusBadResponse)
	return s.p.expectAtomic()
}

func (s *scene) wrongKey() verbs.Remote {
	return verbs.Remote{Addr: regionAddr, Key: s.target.Remote(0).Key ^ 1}
}

// foreign returns a place in another protection domain.
func (s *scene) foreign() verbs.Remote {
	other := *s.end
	var err error
	other.pd, err = s.device.NewPD()
	rig.Check(s.t, err)
	rig.CloseAtEnd(s.t, other.pd)
	return other.blank(len(s.data)).Remote(0)
}

// play runs an offence with a payload that is copied and with one that is placed
// directly, beside a second connection that must not notice.
func play(t *testing.T, crc bool, offence func(*scene)) {
	for name, size := range map[string]int{"small": 40, "large": 3 * minDirect} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{})
			bystander := e.sibling()
			s := &scene{
				end: e, data: noise(size, 1),
				target: e.blank(size), readOnly: e.region(make([]byte, size), verbs.RemoteRead), inbox: e.blank(size),
			}
			other := bystander.connected(crc)
			s.p = e.connected(crc)

			offence(s)

			if s.pending != nil {
				e.expectStatus(e.sends, *s.pending)
			}
			e.expectContent(s.target, make([]byte, size))
			e.expectContent(s.readOnly, make([]byte, size))
			bystander.converse(other)
		})
	}
}

func set(change func(*ddp.Header), build func(*scene) segment) func(*scene) segment {
	return func(s *scene) segment { return build(s).with(change) }
}

func resized(by int, build func(*scene) segment) func(*scene) segment {
	return func(s *scene) segment {
		bad := build(s)
		bad.payload = append(append([]byte(nil), bad.payload...), 0)[:len(bad.payload)+by]
		return bad
	}
}

// Valid frames, for the cases to spoil.
func aSend(s *scene) segment     { return s.send(rdmap.Send) }
func aWrite(s *scene) segment    { return s.write(s.target.Remote(0)) }
func aRead(s *scene) segment     { return s.read(s.target.Remote(0)) }
func anAtomic(s *scene) segment  { return s.p.fetchAdd(s.target.Remote(0), 1) }
func aResponse(s *scene) segment { return s.response(0) }
func aResult(s *scene) segment   { return s.p.atomicResult(s.atomic(), 0) }
func anImmediate(s *scene) segment {
	s.postRecv(nil)
	return s.p.message(rdmap.Immediate, make([]byte, 8))
}

const (
	badResponse = verbs.StatusBadResponse
	localAccess = verbs.StatusLocalAccess
)

var badSegments = map[string]struct {
	build  func(*scene) segment
	cause  rdmap.Cause
	status verbs.Status
}{
	"RDMAP version 0": {set(func(h *ddp.Header) { h.Control &= 0x3F }, aWrite), rdmap.InvalidVersion, badResponse},
	"RDMAP version 2": {set(func(h *ddp.Header) { h.Control ^= 0xC0 }, aSend), rdmap.InvalidVersion, badResponse},
	"opcode 12":       {set(func(h *ddp.Header) { h.Control = 0x4C }, aSend), rdmap.UnexpectedOpcode, badResponse},
	"opcode 15":       {set(func(h *ddp.Header) { h.Control = 0x4F }, aWrite), rdmap.UnexpectedOpcode, badResponse},
	"tagged send":     {set(func(h *ddp.Header) { h.Control = rdmap.Send.Control() }, aWrite), rdmap.UnexpectedOpcode, badResponse},
	"untagged write":  {set(func(h *ddp.Header) { h.Control = rdmap.Write.Control() }, aSend), rdmap.UnexpectedOpcode, badResponse},

	"unknown queue":   {set(func(h *ddp.Header) { h.Queue = math.MaxUint32 }, aSend), rdmap.InvalidQueue, badResponse},
	"send on queue 1": {set(func(h *ddp.Header) { h.Queue = 1 }, aSend), rdmap.InvalidQueue, badResponse},
	"read on queue 0": {set(func(h *ddp.Header) { h.Queue = 0 }, aRead), rdmap.InvalidQueue, badResponse},
	"old MSN":         {set(func(h *ddp.Header) { h.MSN-- }, aSend), rdmap.InvalidMSN, badResponse},
	"skipped MSN":     {set(func(h *ddp.Header) { h.MSN++ }, aSend), rdmap.InvalidMSN, badResponse},
	"read's MSN":      {set(func(h *ddp.Header) { h.MSN++ }, aRead), rdmap.InvalidMSN, badResponse},
	"result's MSN":    {set(func(h *ddp.Header) { h.MSN++ }, aResult), rdmap.InvalidMSN, badResponse},
	"send's offset":   {set(func(h *ddp.Header) { h.Offset = 1 }, aSend), rdmap.InvalidOffset, badResponse},
	"huge offset":     {set(func(h *ddp.Header) { h.Offset = math.MaxUint32 }, aSend), rdmap.InvalidOffset, badResponse},
	"read's offset":   {set(func(h *ddp.Header) { h.Offset = 4 }, aRead), rdmap.InvalidOffset, badResponse},
	"overlap in a send": {func(s *scene) segment {
		head, rest := aSend(s).cut(8)
		s.p.send(head)
		return rest.with(func(h *ddp.Header) { h.Offset-- })
	}, rdmap.InvalidOffset, badResponse},
	"immediate inside a send": {func(s *scene) segment {
		head, _ := aSend(s).cut(8)
		s.p.send(head)
		return anImmediate(s).with(func(h *ddp.Header) { h.MSN = head.MSN })
	}, rdmap.InvalidOffset, badResponse},

	"unfinished read": {set(func(h *ddp.Header) { h.Last = false }, aRead), rdmap.StreamCatastrophic, badResponse},
	"short read":      {resized(-1, aRead), rdmap.StreamCatastrophic, badResponse},
	"long read":       {resized(1, aRead), rdmap.StreamCatastrophic, badResponse},
	"read with data":  {func(s *scene) segment { return s.p.message(rdmap.ReadRequest, s.data) }, rdmap.StreamCatastrophic, badResponse},
	"short atomic":    {resized(-1, anAtomic), rdmap.StreamCatastrophic, badResponse},
	"long atomic":     {resized(1, anAtomic), rdmap.StreamCatastrophic, badResponse},
	"short result":    {resized(-1, aResult), rdmap.StreamCatastrophic, badResponse},
	"long result":     {resized(1, aResult), rdmap.StreamCatastrophic, badResponse},
	"short immediate": {resized(-4, anImmediate), rdmap.StreamCatastrophic, badResponse},
	"long immediate":  {resized(1, anImmediate), rdmap.StreamCatastrophic, badResponse},
	"unknown atomic": {func(s *scene) segment {
		bad := anAtomic(s)
		bad.payload[3] = 1
		return bad
	}, rdmap.UnexpectedOpcode, badResponse},

	"unsolicited response": {func(s *scene) segment {
		return taggedSegment(rdmap.ReadResponse, s.target.Remote(0), s.data)
	}, rdmap.UnexpectedOpcode, badResponse},
	"response to an atomic": {func(s *scene) segment {
		s.atomic()
		return taggedSegment(rdmap.ReadResponse, verbs.Remote{Key: sinkSTag}, s.data[:8])
	}, rdmap.UnexpectedOpcode, badResponse},
	"response to a region": {func(s *scene) segment {
		return aResponse(s).with(func(h *ddp.Header) { h.STag, h.Offset = s.target.Remote(0).Key, regionAddr })
	}, rdmap.TaggedInvalidSTag, badResponse},
	"long response":     {func(s *scene) segment { return s.response(-1) }, rdmap.TaggedBoundsViolation, badResponse},
	"short response":    {func(s *scene) segment { return s.response(1) }, rdmap.TaggedBoundsViolation, badResponse},
	"response's offset": {set(func(h *ddp.Header) { h.Offset++ }, aResponse), rdmap.TaggedBoundsViolation, badResponse},
	"response that grows": {func(s *scene) segment {
		head, rest := s.response(-1).cut(8)
		s.p.send(head)
		return rest
	}, rdmap.TaggedBoundsViolation, badResponse},
	"unsolicited result":  {func(s *scene) segment { return s.p.atomicResult(1, 0) }, rdmap.UnexpectedOpcode, badResponse},
	"result's identifier": {func(s *scene) segment { return s.p.atomicResult(s.atomic()+1, 0) }, rdmap.UnexpectedOpcode, badResponse},
	"result for a read":   {func(s *scene) segment { aResponse(s); return s.p.atomicResult(1, 0) }, rdmap.UnexpectedOpcode, badResponse},

	"no receive": {func(s *scene) segment { return s.p.message(rdmap.Send, s.data) }, rdmap.NoBuffer, verbs.StatusReceiverNotReady},
	"no receive for immediate": {func(s *scene) segment {
		return s.p.message(rdmap.Immediate, make([]byte, 8))
	}, rdmap.NoBuffer, verbs.StatusReceiverNotReady},
	"long send": {resized(1, aSend), rdmap.MessageTooLong, verbs.StatusLocalLength},
	"send that grows": {func(s *scene) segment {
		head, rest := resized(1, aSend)(s).cut(8)
		s.p.send(head)
		return rest
	}, rdmap.MessageTooLong, verbs.StatusLocalLength},
	"invalidating a region": {func(s *scene) segment {
		return s.send(rdmap.SendInvalidate).with(func(h *ddp.Header) { h.STag = s.target.Remote(0).Key })
	}, rdmap.CannotInvalidate, localAccess},

	"write's key":           {func(s *scene) segment { return s.write(s.wrongKey()) }, rdmap.TaggedInvalidSTag, localAccess},
	"write's domain":        {func(s *scene) segment { return s.write(s.foreign()) }, rdmap.TaggedSTagNotAssociated, localAccess},
	"write's right":         {func(s *scene) segment { return s.write(s.readOnly.Remote(0)) }, rdmap.AccessViolation, localAccess},
	"write before a region": {set(func(h *ddp.Header) { h.Offset-- }, aWrite), rdmap.TaggedBoundsViolation, localAccess},
	"write past a region":   {set(func(h *ddp.Header) { h.Offset++ }, aWrite), rdmap.TaggedBoundsViolation, localAccess},
	"write that wraps":      {set(func(h *ddp.Header) { h.Offset = math.MaxUint64 - 7 }, aWrite), rdmap.TaggedBoundsViolation, localAccess},
	"read's key":            {func(s *scene) segment { return s.read(s.wrongKey()) }, rdmap.InvalidSTag, localAccess},
	"read's domain":         {func(s *scene) segment { return s.read(s.foreign()) }, rdmap.STagNotAssociated, localAccess},
	"read's right":          {func(s *scene) segment { return s.read(s.region(s.data, 0).Remote(0)) }, rdmap.AccessViolation, localAccess},
	"read past a region":    {func(s *scene) segment { return s.read(s.target.Remote(1)) }, rdmap.BoundsViolation, localAccess},
	"huge read":             {func(s *scene) segment { return s.p.read(s.target.Remote(0), math.MaxUint32) }, rdmap.BoundsViolation, localAccess},
	"atomic's key":          {func(s *scene) segment { return s.p.fetchAdd(s.wrongKey(), 1) }, rdmap.InvalidSTag, localAccess},
	"atomic's right":        {func(s *scene) segment { return s.p.fetchAdd(s.readOnly.Remote(0), 1) }, rdmap.AccessViolation, localAccess},
	"atomic past a region":  {func(s *scene) segment { return s.p.fetchAdd(s.target.Remote(len(s.data)), 1) }, rdmap.BoundsViolation, localAccess},
	"misaligned atomic":     {func(s *scene) segment { return s.p.fetchAdd(s.target.Remote(4), 1) }, rdmap.StreamCatastrophic, localAccess},
}

func TestBadSegments(t *testing.T) {
	for name, c := range badSegments {
		t.Run(name, func(t *testing.T) {
			withAndWithoutCRC(t, func(t *testing.T, crc bool) {
				play(t, crc, func(s *scene) {
					bad := c.build(s)
					s.p.send(bad, aWrite(s)) // nothing behind a fault may take effect
					got := s.p.expectTerminate(c.cause)
					if !got.HasSegment || got.Segment != bad.Header || int(got.SegmentLength) != len(bad.ulpdu()) {
						s.t.Errorf("the Terminate quotes %+v, want %+v of %d bytes", got, bad.Header, len(bad.ulpdu()))
					}
					if refusedRead := bad.Control == rdmap.ReadRequest.Control() && c.status == localAccess; got.HasRead != refusedRead {
						s.t.Errorf("the Terminate quotes a read: %t, want %t", got.HasRead, refusedRead)
					}
					s.expectFailure(c.status)
					if c.status == verbs.StatusLocalLength {
						s.expectStatus(s.arrivals, c.status)
					}
				})
			})
		})
	}
}

func TestBadULPDUs(t *testing.T) {
	version := func(v byte) func([]byte) []byte {
		return func(b []byte) []byte { b[0] = b[0]&^3 | v; return b }
	}
	keep := func(n int) func([]byte) []byte { return func(b []byte) []byte { return b[:n] } }
	for name, c := range map[string]struct {
		build func(*scene) segment
		spoil func([]byte) []byte
		cause rdmap.Cause
	}{
		"tagged, DDP version 0":   {aWrite, version(0), rdmap.TaggedInvalidVersion},
		"untagged, DDP version 2": {aSend, version(2), rdmap.UntaggedInvalidVersion},
		"empty":                   {aSend, keep(0), rdmap.DDPCatastrophic},
		"one byte":                {aSend, keep(1), rdmap.DDPCatastrophic},
		"short tagged header":     {aWrite, keep(ddp.TaggedSize - 1), rdmap.DDPCatastrophic},
		"short untagged header":   {aSend, keep(ddp.UntaggedSize - 1), rdmap.DDPCatastrophic},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutCRC(t, func(t *testing.T, crc bool) {
				play(t, crc, func(s *scene) {
					s.p.write(append(s.p.enclose(c.spoil(c.build(s).ulpdu())), s.p.encode(aWrite(s))...))
					s.p.expectTerminate(c.cause)
					s.expectFailure(badResponse)
				})
			})
		})
	}
}

func TestBadCRC(t *testing.T) {
	for name, build := range map[string]func(*scene) segment{"send": aSend, "write": aWrite, "atomic": anAtomic, "response": aResponse} {
		for part, fromEnd := range map[string]int{"CRC": 1, "payload": mpa.MaxTrailerSize + 1} {
			t.Run(name+"/"+part, func(t *testing.T) {
				play(t, true, func(s *scene) {
					stream := s.p.encode(build(s))
					stream[len(stream)-fromEnd] ^= 0x10
					s.p.write(stream)
					s.p.expectTerminate(rdmap.BadCRC)
					s.expectFailure(badResponse)
					if name == "send" {
						s.expectStatus(s.arrivals, verbs.StatusFlushed)
					}
				})
			})
		}
	}
}

// A large frame's header is read before its CRC has come. If the wire has spoilt it, the peer isn't to blame.
func TestCorruptHeaderIsABadCRC(t *testing.T) {
	const control, lastOfMSN, lastOfOffset = mpa.LengthSize + 1, mpa.LengthSize + 13, mpa.LengthSize + 17
	for name, c := range map[string]struct {
		build func(*scene) segment
		at    int
	}{
		"opcode": {aSend, control}, "MSN": {aSend, lastOfMSN}, "offset": {aSend, lastOfOffset},
		"response's offset": {aResponse, lastOfMSN}, "too long as well": {resized(1, aSend), 30},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, true, func(s *scene) {
				bad := c.build(s)
				stream := s.p.encode(bad)
				stream[c.at] ^= 0x0c
				s.p.write(stream[:len(stream)/2])
				s.p.expectSilence()
				s.p.write(stream[len(stream)/2:])
				s.p.expectTerminate(rdmap.BadCRC)
				if s.expectFailure(badResponse); !bad.Tagged {
					s.expectStatus(s.arrivals, verbs.StatusFlushed)
				}
			})
		})
	}
}

func TestCRCFieldIsIgnoredWithoutCRC(t *testing.T) {
	e := newEnd(t, Options{})
	p := e.connected(false)
	stream := p.encode(taggedSegment(rdmap.Write, elsewhere, nil))
	copy(stream[len(stream)-mpa.CRCSize:], "junk")
	p.write(stream)
	e.converse(p)
}

func TestTruncatedFrame(t *testing.T) {
	for name, keep := range map[string]func(size int) int{
		"length":  func(int) int { return 1 },
		"header":  func(int) int { return 9 },
		"payload": func(size int) int { return size / 2 },
		"trailer": func(size int) int { return size - 1 },
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutCRC(t, func(t *testing.T, crc bool) {
				play(t, crc, func(s *scene) {
					stream := s.p.encode(aSend(s))
					s.p.write(stream[:keep(len(stream))])
					s.p.hangUp()
					if err := s.ending(); !errors.Is(err, verbs.ErrDisconnected) || !strings.Contains(err.Error(), "middle of a frame") {
						s.t.Errorf("the connection ended with %v", err)
					}
					s.expectStatus(s.arrivals, verbs.StatusFlushed)
					s.p.expectEnd()
				})
			})
		})
	}
}

func TestTooManyReads(t *testing.T) {
	// No response this large leaves at once, so each read keeps its place.
	const size = 16 << 20
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		for _, allowed := range []int{0, 1, 3} {
			e := newEnd(t, Options{})
			e.setReads(1, allowed)
			source := e.blank(size)
			p := e.connected(crc)
			var reads []segment
			for range allowed + 1 {
				reads = append(reads, p.read(source.Remote(0), size))
			}
			p.send(reads...)
			e.expectFailure(badResponse)
			s := p.next()
			for s.Control == rdmap.ReadResponse.Control() {
				s = p.next()
			}
			if got := p.checkTerminate(s, rdmap.NoBuffer); got.Segment != reads[allowed].Header {
				t.Errorf("with %d reads allowed, the Terminate quotes %+v", allowed, got.Segment)
			}
		}
	})
}
