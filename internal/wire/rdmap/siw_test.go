package rdmap_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
)

type segment struct {
	ddp.Header
	opcode  rdmap.Opcode
	payload []byte
}

func (s segment) fpdu(withCRC bool) []byte {
	ulpdu := s.Size() + len(s.payload)
	frame := make([]byte, mpa.FrameSize(ulpdu))
	mpa.PutLength(frame, ulpdu)
	s.Control = s.opcode.Control()
	end := mpa.LengthSize + s.Put(frame[mpa.LengthSize:])
	end += copy(frame[end:], s.payload)
	if withCRC {
		mpa.SealTrailer(frame[end:], mpa.UpdateCRC(0, frame[:end]))
	}
	return frame
}

// decodeStream reads one direction of a connection, and checks that each frame
// is encoded again to the same bytes.
func decodeStream(t *testing.T, stream []byte, want mpa.Startup) []segment {
	t.Helper()
	size, err := mpa.StartupSize(stream)
	if err != nil {
		t.Fatal(err)
	}
	startup, err := mpa.ParseStartup(stream[:size])
	if err != nil || !reflect.DeepEqual(startup, want) || !bytes.Equal(startup.Append(nil), stream[:size]) {
		t.Fatalf("%q parses as %+v, %v; want %+v and the same bytes back", stream[:size], startup, err, want)
	}

	var segments []segment
	var msn [rdmap.Queues]uint32
	for stream = stream[size:]; len(stream) > 0; stream = stream[size:] {
		size = mpa.FrameSize(mpa.Length(stream))
		frame, end := stream[:size], mpa.LengthSize+mpa.Length(stream)
		if good := mpa.CheckTrailer(frame[end:], mpa.UpdateCRC(0, frame[:end])); good != want.CRC {
			t.Errorf("%x: CRC check gives %v", frame, good)
		}
		var s segment
		if err := s.Parse(frame[mpa.LengthSize:end]); err != nil {
			t.Fatal(err)
		}
		if s.opcode, err = rdmap.ParseControl(s.Control); err != nil {
			t.Fatal(err)
		}
		s.payload = frame[mpa.LengthSize+s.Size() : end]
		if s.Tagged != s.opcode.Tagged() || s.Queue != s.opcode.Queue() {
			t.Fatalf("%v has header %+v", s.opcode, s.Header)
		}
		if !s.Tagged { // every untagged message of rping fits one segment
			if msn[s.Queue]++; s.MSN != msn[s.Queue] || s.Offset != 0 || !s.Last {
				t.Errorf("%v number %d has header %+v", s.opcode, msn[s.Queue], s.Header)
			}
		}
		if again := s.fpdu(want.CRC); !bytes.Equal(again, frame) {
			t.Errorf("%x became %x", frame, again)
		}
		segments = append(segments, s)
	}
	return segments
}

func only(segments []segment, o rdmap.Opcode) []segment {
	return slices.DeleteFunc(slices.Clone(segments), func(s segment) bool { return s.opcode != o })
}

// takeTagged joins the first message in segments, which must fill the given
// memory from its start, and returns the segments that remain.
func takeTagged(t *testing.T, segments []segment, stag uint32, offset uint64) (data []byte, rest []segment) {
	t.Helper()
	for i, s := range segments {
		if s.STag != stag || s.Offset != offset+uint64(len(data)) {
			t.Errorf("%+v is not byte %d of STag %#x, offset %#x", s.Header, len(data), stag, offset)
		}
		if data = append(data, s.payload...); s.Last {
			return data, segments[i+1:]
		}
	}
	t.Fatal("a tagged message has no last segment")
	return nil, nil
}

// checkPings follows rping: the client advertises a source, which the server
// reads, then a sink, to which the server writes the same bytes.
func checkPings(t *testing.T, client, server []segment) {
	t.Helper()
	adverts, responses, writes := only(client, rdmap.Send), only(client, rdmap.ReadResponse), only(server, rdmap.Write)
	advert := func(i int) (stag uint32, offset uint64, size uint32) {
		b := adverts[i].payload
		return binary.BigEndian.Uint32(b[8:]), binary.BigEndian.Uint64(b), binary.BigEndian.Uint32(b[12:])
	}
	for i, request := range only(server, rdmap.ReadRequest) {
		var r rdmap.Read
		if err := r.Parse(request.payload); err != nil {
			t.Fatal(err)
		}
		again := make([]byte, rdmap.ReadSize)
		if r.Put(again); !bytes.Equal(again, request.payload) {
			t.Errorf("%x became %x", request.payload, again)
		}
		if stag, offset, size := advert(2 * i); r.SourceSTag != stag || r.SourceOffset != offset || r.Size != size {
			t.Errorf("%+v does not read what was advertised", r)
		}
		var ping, pong []byte
		ping, responses = takeTagged(t, responses, r.SinkSTag, r.SinkOffset)
		stag, offset, _ := advert(2*i + 1)
		pong, writes = takeTagged(t, writes, stag, offset)
		if len(ping) != int(r.Size) || !bytes.HasPrefix(ping, fmt.Appendf(nil, "rdma-ping-%d: ", i)) || !bytes.Equal(ping, pong) {
			t.Errorf("read %q, wrote %q", ping, pong)
		}
	}
}

func TestSiwCaptures(t *testing.T) {
	const write, request, response, send = rdmap.Write, rdmap.ReadRequest, rdmap.ReadResponse, rdmap.Send
	type opcodes = []rdmap.Opcode
	clientPings := slices.Repeat(opcodes{send, response, send}, 2)
	serverPings := slices.Repeat(opcodes{request, send, write, send}, 2)
	plain := mpa.Startup{Revision: 2, Enhanced: true, IRD: 1, ORD: 1}
	withCRC := plain
	withCRC.CRC = true
	peerToPeer := withCRC
	peerToPeer.PeerToPeer, peerToPeer.RTR = true, mpa.RTRWrite|mpa.RTRRead

	for name, c := range map[string]struct {
		request        mpa.Startup
		client, server opcodes
	}{
		"siw-mpa1-handshake": {mpa.Startup{Revision: 1, CRC: true}, opcodes{send}, nil},
		"siw-rping":          {plain, clientPings, serverPings},
		"siw-rping-crc":      {withCRC, clientPings, serverPings},
		"siw-rping-crc-p2p":  {peerToPeer, append(opcodes{write}, clientPings...), serverPings},
		"siw-rping-crc-multi": {
			withCRC, opcodes{send, response, response, response, send}, opcodes{request, send, write, write, write, send},
		},
	} {
		t.Run(name, func(t *testing.T) {
			file, err := os.ReadFile(filepath.Join("..", "testdata", name+".pcap"))
			if err != nil {
				t.Fatal(err)
			}
			conns, err := capture.Parse(file)
			if err != nil || len(conns) != 1 {
				t.Fatalf("%d connections, error %v", len(conns), err)
			}
			reply := c.request
			reply.Reply, reply.RTR = true, c.request.RTR&mpa.RTRWrite
			fromClient, fromServer := conns[0].Streams()
			client, server := decodeStream(t, fromClient, c.request), decodeStream(t, fromServer, reply)

			is := func(s segment, o rdmap.Opcode) bool { return s.opcode == o }
			if !slices.EqualFunc(client, c.client, is) || !slices.EqualFunc(server, c.server, is) {
				t.Fatalf("wrong opcodes: client sent %v, server %v", client, server)
			}
			if rtr := client[0]; reply.PeerToPeer && (len(rtr.payload) != 0 || rtr.STag != 1 || !rtr.Last) {
				t.Errorf("the ready-to-receive message is %+v", rtr)
			}
			checkPings(t, client, server)
		})
	}
}
