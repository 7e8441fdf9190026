package mpa

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

const (
	request = "MPA ID Req Frame"
	reply   = "MPA ID Rep Frame"
)

var startups = map[string]Startup{
	request + "\x80\x01\x00\x00":   {Markers: true, Revision: 1},
	request + "\x40\x02\x00\x02hi": {CRC: true, Revision: 2, PrivateData: []byte("hi")},
	reply + "\x20\x01\x00\x02no":   {Reply: true, Reject: true, Revision: 1, PrivateData: []byte("no")},
	reply + "\x10\x02\x00\x06\x3f\xfe\x3f\xffhi": {
		Reply: true, Enhanced: true, Revision: 2, IRD: MaxReadDepth, ORD: ReadDepthUnset, PrivateData: []byte("hi"),
	},
	request + "\x10\x02\x00\x04\xc0\x01\x00\x02": {Enhanced: true, Revision: 2, IRD: 1, ORD: 2, PeerToPeer: true, RTR: RTRSend},
	request + "\x10\x02\x00\x04\x80\x01\x80\x02": {Enhanced: true, Revision: 2, IRD: 1, ORD: 2, PeerToPeer: true, RTR: RTRWrite},
	request + "\x10\x02\x00\x04\x80\x01\x40\x02": {Enhanced: true, Revision: 2, IRD: 1, ORD: 2, PeerToPeer: true, RTR: RTRRead},
}

func checkParse(t *testing.T, frame string, want Startup) {
	t.Helper()
	if got, err := ParseStartup([]byte(frame)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q parses as %+v, %v; want %+v", frame, got, err, want)
	}
}

func TestStartup(t *testing.T) {
	for frame, s := range startups {
		checkParse(t, frame, s)
		if got := s.Append([]byte("before")); string(got) != "before"+frame {
			t.Errorf("%+v encodes as %q, want %q", s, got, frame)
		}
		if size, err := StartupSize([]byte(frame[:StartupHeaderSize])); size != len(frame) || err != nil {
			t.Errorf("size of %q is %d, %v", frame, size, err)
		}
	}
}

func TestIgnoredFlags(t *testing.T) {
	// Reject in a request, the enhanced flag in revision 1, and the reserved bits.
	checkParse(t, request+"\x3f\x01\x00\x04data", Startup{Revision: 1, PrivateData: []byte("data")})
	// RTR flags without peer-to-peer.
	checkParse(t, request+"\x10\x02\x00\x04\x40\x01\xc0\x02", Startup{Enhanced: true, Revision: 2, IRD: 1, ORD: 2})
}

func TestLargeDepthsDoNotSpillIntoFlags(t *testing.T) {
	s := Startup{Enhanced: true, Revision: 2, IRD: 0x8000, ORD: 0xFFFF}
	checkParse(t, string(s.Append(nil)), Startup{Enhanced: true, Revision: 2, IRD: MaxReadDepth, ORD: MaxReadDepth})
}

func TestStartupErrors(t *testing.T) {
	for frame, want := range map[string]error{
		request + "\x00\x01\x00":        ErrLength,
		request + "\x00\x01\x00\x02x":   ErrLength,
		request + "\x00\x01\x00\x02xyz": ErrLength,
		"GET / HTTP/1.1\r\nHost":        ErrKey,
		reply + "\x00\x01\x02\x01":      ErrPrivateData,
		reply + "\x10\x02\x00\x03abc":   ErrEnhanced,
	} {
		if _, err := ParseStartup([]byte(frame)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", frame, err, want)
		}
	}
}

func TestPrivateDataLimit(t *testing.T) {
	s := Startup{Enhanced: true, Revision: 2, PrivateData: []byte(strings.Repeat("x", MaxPrivateData-EnhancedSize))}
	checkParse(t, string(s.Append(nil)), s)

	defer func() {
		if recover() == nil {
			t.Error("Append encoded too much private data")
		}
	}()
	s.PrivateData = append(s.PrivateData, 'x')
	s.Append(nil)
}

func FuzzStartup(f *testing.F) {
	for frame := range startups {
		f.Add([]byte(frame))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		s, err := ParseStartup(frame)
		if err != nil {
			return
		}
		again := s.Append(nil)
		if len(again) != len(frame) {
			t.Fatalf("%q became %q", frame, again)
		}
		checkParse(t, string(again), s)
	})
}
