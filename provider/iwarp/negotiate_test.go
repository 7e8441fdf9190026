package iwarp

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

const unset = mpa.ReadDepthUnset

// enhanced returns a startup frame of RFC 6581, in peer-to-peer mode if rtr has any.
func enhanced(ird, ord uint16, rtr mpa.RTR) mpa.Startup {
	return mpa.Startup{Revision: 2, Enhanced: true, IRD: ird, ORD: ord, PeerToPeer: rtr != 0, RTR: rtr}
}

func replyFrame(s mpa.Startup) []byte {
	s.Reply = true
	return s.Append(nil)
}

func changed(s mpa.Startup, change func(*mpa.Startup)) mpa.Startup {
	change(&s)
	return s
}

func expectStartup(t *testing.T, got, want mpa.Startup) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("Darter sent\n%+v, want\n%+v", got, want)
	}
}

// signalReady sends an initiator's first frame.
func (p *peer) signalReady(rtr mpa.RTR) {
	p.t.Helper()
	switch rtr {
	case mpa.RTRSend:
		p.send(p.message(rdmap.Send, nil))
	case mpa.RTRRead:
		p.send(p.read(verbs.Remote{}, 0))
		p.expectTagged(rdmap.ReadResponse, elsewhere, nil)
	default:
		p.send(taggedSegment(rdmap.Write, verbs.Remote{}, nil))
	}
}

// awaitReady serves an initiator's ready-to-receive message.
func (p *peer) awaitReady(rtr mpa.RTR) {
	p.t.Helper()
	switch rtr {
	case mpa.RTRWrite:
		if s := p.expect(rdmap.Write); len(s.payload) > 0 || !s.Last {
			p.t.Fatalf("the ready-to-receive write is %+v", s)
		}
	case mpa.RTRRead:
		s, sink := p.expectRead()
		var read rdmap.Read
		if rig.Check(p.t, read.Parse(s.payload)); read.Size != 0 || s.MSN != 1 {
			p.t.Fatalf("the ready-to-receive read is %+v, %+v", s.Header, read)
		}
		p.send(taggedSegment(rdmap.ReadResponse, sink, nil))
	default:
		p.expectSilence()
	}
}

func TestResponderNegotiates(t *testing.T) {
	const reads, peerReads = 8, 4
	const send, write, read = mpa.RTRSend, mpa.RTRWrite, mpa.RTRRead
	peerToPeer := func(s *mpa.Startup) { s.PeerToPeer = true }
	for name, c := range map[string]struct {
		request, reply mpa.Startup
		reads          int
	}{
		"revision 1":          {mpa.Startup{Revision: 1}, mpa.Startup{Revision: 1}, reads},
		"revision 1 with CRC": {mpa.Startup{Revision: 1, CRC: true}, mpa.Startup{Revision: 1, CRC: true}, reads},
		"not enhanced":        {mpa.Startup{Revision: 2}, mpa.Startup{Revision: 2}, reads},
		"client and server":   {enhanced(16, 2, 0), enhanced(peerReads, reads, 0), reads},
		"low IRD":             {enhanced(3, 2, 0), enhanced(peerReads, 3, 0), 3},
		"zero IRD":            {enhanced(0, 0, 0), enhanced(peerReads, 0, 0), 0},
		"high ORD":            {enhanced(16, mpa.MaxReadDepth, 0), enhanced(peerReads, reads, 0), reads},
		"unset IRD":           {enhanced(unset, 2, 0), enhanced(peerReads, unset, 0), reads},
		"unset ORD":           {enhanced(3, unset, 0), enhanced(unset, 3, 0), 3},
		"both unset":          {enhanced(unset, unset, 0), enhanced(unset, unset, 0), reads},
		"send RTR":            {enhanced(8, 4, send), enhanced(peerReads, reads, send), reads},
		"write RTR":           {enhanced(8, 4, write), enhanced(peerReads, reads, write), reads},
		"read RTR":            {enhanced(8, 4, read), enhanced(peerReads, reads, read), reads},
		"send or read RTR":    {enhanced(8, 4, send|read), enhanced(peerReads, reads, read), reads},
		"any RTR":             {enhanced(8, 4, send|write|read), enhanced(peerReads, reads, write), reads},
		"no RTR on offer":     {changed(enhanced(8, 4, 0), peerToPeer), enhanced(peerReads, reads, write), reads},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{})
			e.setReads(reads, peerReads)
			p, reply, _ := e.accept(c.request.Append(nil))
			c.reply.Reply = true
			expectStartup(t, reply, c.reply)
			if got := e.qp.Query().MaxReads; got != c.reads {
				t.Errorf("MaxReads is %d, want %d", got, c.reads)
			}

			// In every mode, a responder transmits only after the initiator has.
			e.post(verbs.SendRequest{Op: verbs.OpSend, Inline: []byte("early")})
			p.expectSilence()
			p.signalReady(reply.RTR)
			if got := p.expect(rdmap.Send); string(got.payload) != "early" || got.MSN != 1 {
				t.Errorf("the held message arrived as %+v", got)
			}
			e.expectStatus(e.sends, verbs.StatusSuccess)
			e.converse(p)
		})
	}
}

func TestReadRTRRaisesZeroIRD(t *testing.T) {
	e := newEnd(t, Options{})
	e.setReads(0, 0)
	request := enhanced(0, 0, mpa.RTRRead)
	p, reply, _ := e.accept(request.Append(nil))
	if reply.IRD != 1 {
		t.Errorf("the reply has IRD %d, want 1", reply.IRD)
	}
	p.signalReady(mpa.RTRRead)
	e.converse(p)
}

func TestOnlyFirstEmptySendIsRTR(t *testing.T) {
	e := newEnd(t, Options{})
	e.postRecv(nil)
	e.postRecv(allOf(e.blank(1)))
	request := enhanced(1, 1, mpa.RTRSend)
	p, _, _ := e.accept(request.Append(nil))
	p.send(p.message(rdmap.Send, nil), p.message(rdmap.Send, nil), p.message(rdmap.Send, []byte{1}))
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv})
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: 1})
}

func TestInitiatorThatLeavesOutItsSendRTR(t *testing.T) {
	e := newEnd(t, Options{})
	e.postRecv(allOf(e.blank(1)))
	e.postRecv(nil)
	request := enhanced(1, 1, mpa.RTRSend)
	p, _, _ := e.accept(request.Append(nil))
	head, emptyRest := p.message(rdmap.Send, []byte{1}).cut(1)
	p.send(head, emptyRest, p.message(rdmap.Send, nil))
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: 1})
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv})
}

func TestResponderAwaitsAWholeFrame(t *testing.T) {
	e := newEnd(t, Options{})
	e.postRecv(allOf(e.blank(2 * minDirect)))
	p, _, _ := e.accept((&mpa.Startup{Revision: 1, CRC: true}).Append(nil))
	e.post(verbs.SendRequest{Op: verbs.OpSend})
	stream := p.encode(p.message(rdmap.Send, noise(2*minDirect, 1)))
	p.write(stream[:minDirect])
	p.expectSilence()
	p.write(stream[minDirect:])
	p.expect(rdmap.Send)
}

func TestRejectionKeepsTheRequestsMode(t *testing.T) {
	e := newEnd(t, Options{})
	request := enhanced(unset, unset, mpa.RTRRead)
	p, listener := e.dial(request.Append(nil))
	pending, err := listener.Next(e.ctx)
	rig.Check(t, err)
	rig.Check(t, pending.Reject(nil))
	expectStartup(t, p.startup(), changed(request, func(s *mpa.Startup) { s.Reply, s.Reject = true, true }))
}

func TestResponderRefuses(t *testing.T) {
	header := func(key, rest string) []byte { return []byte("MPA ID " + key + " Frame" + rest) }
	for name, c := range map[string]struct {
		request  []byte
		revision uint8 // of the rejection, or zero if the listener only hangs up
	}{
		"markers":             {header("Req", "\x80\x01\x00\x00"), 1},
		"enhanced, markers":   {header("Req", "\x90\x02\x00\x04\x00\x01\x00\x01"), 2},
		"revision 0":          {header("Req", "\x00\x00\x00\x00"), 1},
		"revision 3":          {header("Req", "\x00\x03\x00\x00"), 2},
		"a reply":             {header("Rep", "\x00\x01\x00\x00"), 0},
		"wrong key":           {header("Foo", "\x00\x01\x00\x00"), 0},
		"long private data":   {header("Req", "\x00\x01\x02\x01"), 0},
		"short enhanced part": {header("Req", "\x10\x02\x00\x03abc"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{})
			p, _ := e.dial(c.request)
			if c.revision != 0 {
				if reply := p.startup(); !reply.Reply || !reply.Reject || reply.Markers || reply.Revision != c.revision {
					t.Errorf("the reply is %+v, want a rejection of revision %d", reply, c.revision)
				}
			}
			p.expectEnd()
		})
	}
}

func TestInitiatorNegotiates(t *testing.T) {
	const reads, peerReads = 8, 4
	const send, write, read = mpa.RTRSend, mpa.RTRWrite, mpa.RTRRead
	for name, c := range map[string]struct {
		revision int
		reply    mpa.Startup
		rtr      mpa.RTR
		reads    int
	}{
		"revision 1":          {1, mpa.Startup{Revision: 1}, 0, reads},
		"revision 1 with CRC": {1, mpa.Startup{Revision: 1, CRC: true}, 0, reads},
		"older listener":      {2, mpa.Startup{Revision: 1}, 0, reads},
		"client and server":   {2, enhanced(16, 4, 0), 0, reads},
		"low IRD":             {2, enhanced(3, 4, write), write, 3},
		"zero IRD":            {2, enhanced(0, 0, write), write, 0},
		"high ORD":            {2, enhanced(8, soft.MaxReads, write), write, reads},
		"both unset":          {2, enhanced(unset, unset, write), write, reads},
		"read RTR":            {2, enhanced(8, 4, read), read, reads},
		"send or read RTR":    {2, enhanced(8, 4, send|read), read, reads},
		"any RTR":             {2, enhanced(8, 4, send|write|read), write, reads},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{MPARevision: c.revision})
			e.setReads(reads, peerReads)
			p, request, _, err := e.connect(replyFrame(c.reply))
			rig.Check(t, err)
			want := mpa.Startup{Revision: 1}
			if c.revision == 2 {
				want = enhanced(peerReads, reads, write|read)
			}
			expectStartup(t, request, want)
			if got := e.qp.Query().MaxReads; got != c.reads {
				t.Errorf("MaxReads is %d, want %d", got, c.reads)
			}
			p.awaitReady(c.rtr)
			e.converse(p)
		})
	}
}

// The ready-to-receive read counts against the peer's IRD like any other.
func TestReadsKeepToPeersIRD(t *testing.T) {
	e := newEnd(t, Options{})
	into := e.blank(1)
	p, _, _, err := e.connect(replyFrame(enhanced(1, 1, mpa.RTRRead)))
	rig.Check(t, err)
	read := verbs.SendRequest{Op: verbs.OpRead, Local: allOf(into), Remote: elsewhere}
	e.post(read, read)
	for _, response := range []string{"", "a", "b"} {
		_, sink := p.expectRead()
		p.expectSilence()
		p.send(taggedSegment(rdmap.ReadResponse, sink, []byte(response)))
	}
	e.expect(e.sends, verbs.Completion{Op: verbs.OpRead, Len: 1})
	e.expect(e.sends, verbs.Completion{Op: verbs.OpRead, Len: 1})
	e.expectContent(into, []byte("b"))
}

func TestInitiatorRefuses(t *testing.T) {
	valid := enhanced(8, 8, mpa.RTRWrite)
	for name, c := range map[string]struct {
		revision int
		reply    []byte
		cause    rdmap.Cause // zero if the initiator only hangs up
		says     string
	}{
		"send RTR":       {2, replyFrame(enhanced(8, 8, mpa.RTRSend)), rdmap.NoMatchingRTR, "ready-to-receive"},
		"no RTR":         {2, replyFrame(changed(valid, func(s *mpa.Startup) { s.RTR = 0 })), rdmap.NoMatchingRTR, "ready-to-receive"},
		"ORD too high":   {2, replyFrame(enhanced(8, soft.MaxReads+1, mpa.RTRWrite)), rdmap.InsufficientIRD, "reads outstanding"},
		"markers":        {2, replyFrame(changed(valid, func(s *mpa.Startup) { s.Markers, s.CRC = true, true })), rdmap.MPACatastrophic, "markers"},
		"revision 0":     {2, replyFrame(mpa.Startup{}), rdmap.InvalidStartup, "revision 0"},
		"revision 3":     {2, replyFrame(mpa.Startup{Revision: 3}), rdmap.InvalidStartup, "revision 3"},
		"newer revision": {1, replyFrame(valid), rdmap.InvalidStartup, "revision 2"},
		"rejection":      {2, replyFrame(changed(valid, func(s *mpa.Startup) { s.Reject = true })), 0, "rejected"},
		"IRD too low":    {2, replyFrame(changed(valid, func(s *mpa.Startup) { s.Reject, s.ORD = true, 99 })), 0, "wants 99 reads"},
		"a request":      {2, valid.Append(nil), 0, "wrong role"},
		"not iWARP":      {2, []byte("HTTP/1.1 400 Bad\r\n\r\n"), 0, "speaks iWARP"},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t, Options{MPARevision: c.revision})
			p, _, _, err := e.connect(c.reply)
			if err == nil || !strings.Contains(err.Error(), c.says) || errors.Is(err, verbs.ErrRefused) {
				t.Fatalf("Connect returned %v, want an error that says %q", err, c.says)
			}
			if c.cause != 0 {
				p.expectTerminate(c.cause)
			} else {
				p.expectEnd()
			}
			p, _, _, err = e.connect(replyFrame(mpa.Startup{Revision: 1}))
			rig.Check(t, err)
			e.converse(p)
		})
	}
}

// A peer may put its first frame in the same segment as its startup frame.
func TestFrameRightBehindStartup(t *testing.T) {
	e := newEnd(t, Options{})
	inbox := e.blank(2)
	e.postRecv(allOf(inbox))
	request := enhanced(5, 3, 0)
	request.PrivateData = noise(508, 1)
	var s script
	_, _, info := e.accept(append(request.Append(nil), s.encode(s.message(rdmap.Send, []byte("hi")))...))
	if !bytes.Equal(info.PrivateData, request.PrivateData) || info.MaxReads != 3 || info.MaxPeerReads != 5 {
		t.Errorf("the request is reported as %+v", info)
	}
	e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: 2})
	e.expectContent(inbox, []byte("hi"))
}

func TestSiwStartups(t *testing.T) {
	for _, name := range []string{"siw-mpa1-handshake", "siw-rping", "siw-rping-crc", "siw-rping-crc-multi", "siw-rping-crc-p2p"} {
		file, err := os.ReadFile(filepath.Join("..", "..", "internal", "wire", "testdata", name+".pcap"))
		rig.Check(t, err)
		conns, err := capture.Parse(file)
		rig.Check(t, err)
		client, server := conns[0].Streams()
		requestSize, err := mpa.StartupSize(client)
		rig.Check(t, err)
		replySize, err := mpa.StartupSize(server)
		rig.Check(t, err)
		siwReply, err := mpa.ParseStartup(server[:replySize])
		rig.Check(t, err)

		t.Run(name+"/request", func(t *testing.T) {
			e := newEnd(t, Options{})
			e.setReads(1, 1) // as rping does
			advert := e.blank(16)
			e.postRecv(allOf(advert))
			p, reply, _ := e.accept(client[:requestSize])
			expectStartup(t, reply, siwReply)

			// Replay the client's frames up to its first send.
			for rest, sent := client[requestSize:], false; !sent; {
				size := mpa.FrameSize(mpa.Length(rest))
				p.write(rest[:size])
				if s := p.decode(rest[:size]); !s.Tagged {
					e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: 16})
					e.expectContent(advert, s.payload)
					sent = true
				}
				rest = rest[size:]
			}
		})
		t.Run(name+"/reply", func(t *testing.T) {
			e := newEnd(t, Options{MPARevision: int(siwReply.Revision)})
			p, _, info, err := e.connect(server[:replySize])
			rig.Check(t, err)
			if info.MaxReads != int(siwReply.ORD) || info.MaxPeerReads != int(siwReply.IRD) {
				t.Errorf("%+v is reported as %+v", siwReply, info)
			}
			p.awaitReady(siwReply.RTR)
			e.converse(p)
		})
	}
}
