package iwarp

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
	"github.com/darter-rdma/darter/verbs"
)

func TestOpenRefusesBadOptions(t *testing.T) {
	for _, c := range []struct {
		options            Options
		environment, names string
	}{
		{Options{CRC: CRCNever + 1}, "", "CRCMode"},
		{Options{FrameSize: -1}, "", "FrameSize"},
		{Options{FrameSize: 127}, "", "FrameSize"},
		{Options{FrameSize: 64769}, "", "FrameSize"},
		{Options{MPARevision: -1}, "", "MPARevision"},
		{Options{MPARevision: 3}, "", "MPARevision"},
		{Options{}, "yes", "DARTER_IWARP_CRC"},
	} {
		t.Setenv("DARTER_IWARP_CRC", c.environment)
		if device, err := Open(c.options); device != nil || !errors.Is(err, verbs.ErrInvalid) || !strings.Contains(err.Error(), c.names) {
			t.Errorf("%+v: got %v, want an invalid argument that names %s", c.options, err, c.names)
		}
	}
}

func TestCRCMode(t *testing.T) {
	for _, c := range []struct {
		mode        CRCMode
		environment string
		asks        bool
	}{
		{CRCAuto, "", false}, // the peer is on this host
		{CRCAuto, "auto", false},
		{CRCAuto, "never", false},
		{CRCAuto, "always", true},
		{CRCAlways, "never", true},
		{CRCNever, "always", false},
	} {
		t.Setenv("DARTER_IWARP_CRC", c.environment)
		device, err := Open(Options{CRC: c.mode})
		rig.Check(t, err)
		initiator := endOn(t, device)
		p, request, _, err := initiator.connect(replyFrame(mpa.Startup{Revision: 2, Enhanced: true}))
		rig.Check(t, err)
		initiator.converse(p)

		responder := initiator.sibling()
		p, reply, _ := responder.accept((&mpa.Startup{Revision: 1}).Append(nil))
		responder.converse(p)
		if request.CRC != c.asks || reply.CRC != c.asks {
			t.Errorf("%+v: the request asks for a CRC: %t; the reply: %t", c, request.CRC, reply.CRC)
		}
	}
}

func TestFrameSize(t *testing.T) {
	for _, size := range []int{128, 1451, 64768} {
		e := newEnd(t, Options{FrameSize: size})
		data := noise(200_000, 1)
		source := e.region(data, fullAccess)
		p := e.connected(true)
		e.post(verbs.SendRequest{Op: verbs.OpSend, Local: allOf(source)}, verbs.SendRequest{Op: verbs.OpWrite, Local: allOf(source)})
		for _, opcode := range []rdmap.Opcode{rdmap.Send, rdmap.Write, rdmap.ReadResponse} {
			if opcode == rdmap.ReadResponse {
				p.send(p.read(source.Remote(0), uint32(len(data))))
			}
			var got []byte
			for last := false; !last; {
				s := p.expect(opcode)
				if n := len(s.ulpdu()); n > size {
					t.Fatalf("a %v has a segment of %d bytes, but FrameSize is %d", opcode, n, size)
				}
				got, last = append(got, s.payload...), s.Last
			}
			if !bytes.Equal(got, data) {
				t.Errorf("FrameSize %d: a %v arrived changed", size, opcode)
			}
		}
	}
}

// The length field can exceed what a sender may use.
func TestLargestFrameIsReceived(t *testing.T) {
	withAndWithoutCRC(t, func(t *testing.T, crc bool) {
		e := newEnd(t, Options{FrameSize: 128})
		written, sent := noise(0xFFFF-14, 1), noise(0xFFFF-18, 2)
		target, inbox := e.blank(len(written)), e.blank(len(sent))
		e.postRecv(allOf(inbox))
		p := e.connected(crc)
		p.send(taggedSegment(rdmap.Write, target.Remote(0), written), p.message(rdmap.Send, sent))
		e.expect(e.arrivals, verbs.Completion{Op: verbs.OpRecv, Len: len(sent)})
		e.expectContent(target, written)
		e.expectContent(inbox, sent)
	})
}
