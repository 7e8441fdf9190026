package cm_test

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/cm"
)

func encode(m *cm.Message) []byte {
	b := bytes.Repeat([]byte{0xee}, cm.Size)
	m.Put(b)
	return b
}

func padded(m cm.Message) cm.Message {
	m.Private = slices.Concat(m.Private, make([]byte, m.Kind.PrivateSize()-len(m.Private)))
	return m
}

// layouts has what the captures lack: the bytes after the header, and the specification's size of the private data.
var layouts = []struct {
	cm.Message
	body    string
	private int
}{
	{
		cm.Message{
			Kind: cm.REQ, LocalID: 0x6c, QKey: 0x6b, ResponderResources: 'r', InitiatorDepth: 'i', Transport: 1, FlowControl: true,
			RemoteTimeout: 2, LocalTimeout: 4, Retries: 3, RNRRetries: 5, SRQ: true, Path: cm.Path{Local: client4, Remote: server4, TrafficClass: 't'},
		},
		"\x00\x00\x00l" + zeros(27) + "k\x00\x00\x00r\x00\x00\x00i\x00\x00\x00\x13\x00\x00\x00\x23\x00\x00\x05\x08\xff\xff\xff\xff" +
			zeros(10) + "\xff\xff\xc0\x00\x02\x03" + zeros(10) + "\xff\xff\xc0\x00\x02\x02" + zeros(4) + "t", 92,
	},
	{cm.Message{Kind: cm.MRA, LocalID: 'l', RemoteID: 'r', Subject: cm.AboutREP, Delay: 24}, "\x00\x00\x00l\x00\x00\x00r\x40\xc0", 222},
	{cm.Message{Kind: cm.REJ, Subject: cm.AboutNothing, Reason: cm.GaveUp, Info: []byte("guid")}, zeros(8) + "\x80\x08\x00\x04guid", 148},
	{cm.Message{Kind: cm.REP, QKey: 'k', ResponderResources: 'r', InitiatorDepth: 'i', FlowControl: true, SRQ: true}, zeros(11) + "k" + zeros(12) + "ri\x01\x10", 196},
	{cm.Message{Kind: cm.RTU}, "", 224},
	{cm.Message{Kind: cm.DREQ}, "", 220},
	{cm.Message{Kind: cm.DREP}, "", 224},
	{cm.Message{Kind: cm.SIDRREQ}, "", 216},
	{cm.Message{Kind: cm.SIDRREP, Status: cm.Declined, Info: []byte("info")}, zeros(4) + "\x02\x04" + zeros(18) + "info", 136},
}

func zeros(n int) string { return string(make([]byte, n)) }

func TestLayouts(t *testing.T) {
	for _, c := range layouts {
		c.Private = bytes.Repeat([]byte("p"), c.private)
		mad := encode(&c.Message)
		if want := c.body + zeros(232-len(c.body)-c.private) + string(c.Private); string(mad[24:]) != want {
			t.Errorf("%v:\n got %q\nwant %q", c.Kind, mad[24:], want)
		}
		var got cm.Message
		if err := got.Parse(mad); err != nil || !reflect.DeepEqual(got, c.Message) {
			t.Errorf("\n got %+v, %v\nwant %+v", got, err, c.Message)
		}
		again := make([]byte, cm.Size)
		if n := testing.AllocsPerRun(1, func() { _ = got.Parse(mad); got.Put(again) }); n != 0 {
			t.Errorf("%v: %v allocations", c.Kind, n)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	with := func(kind cm.Kind, at int, value byte) []byte {
		mad := encode(&cm.Message{Kind: kind})
		mad[at] = value
		return mad
	}
	for name, c := range map[string]struct {
		mad  []byte
		want error
	}{
		"short":               {encode(&cm.Message{Kind: cm.RTU})[:252], cm.ErrLength},
		"another class":       {with(cm.RTU, 1, 3), cm.ErrClass},
		"class version 1":     {with(cm.RTU, 2, 1), cm.ErrClass},
		"an alternate path":   {with(cm.RTU, 17, 0x19), cm.ErrKind},
		"long REJ Info":       {with(cm.REJ, 24+9, 73<<1), cm.ErrField},
		"long SIDR_REP Info":  {with(cm.SIDRREP, 24+5, 73), cm.ErrField},
		"full SIDR_REP Info ": {with(cm.SIDRREP, 24+5, 72), nil},
	} {
		if err := new(cm.Message).Parse(c.mad); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	for _, b := range []string{"", "\x00\x50" + zeros(34), "\x10\x40" + zeros(34), "\x00\x40" + zeros(33)} {
		if err := new(cm.IPHeader).Parse([]byte(b)); !errors.Is(err, cm.ErrField) {
			t.Errorf("the IP header %q gives %v", b, err)
		}
	}
}

func TestCodes(t *testing.T) {
	for n, want := range map[int]cm.MTU{-1: 1, 256: 1, 511: 1, 512: 2, 1456: 3, 2048: 4, 4096: 5, 65536: 5} {
		if got := cm.MTUFor(n); got != want {
			t.Errorf("%d bytes have the code %d, want %d", n, got, want)
		}
	}
	for code, want := range []int{0, 256, 512, 1024, 2048, 4096, 0} {
		if got := cm.MTU(code).Bytes(); got != want {
			t.Errorf("the code %d is %d bytes, want %d", code, got, want)
		}
	}
	if got := cm.Timeout(14).Duration(); got != 67108864*time.Nanosecond {
		t.Errorf("the timeout 14 is %v", got)
	}
	if got := cm.InvalidMTU.String() + cm.Reason(99).String(); got != "reason 26 (invalid path MTU)reason 99" {
		t.Errorf("got %q", got)
	}
}

func TestMark(t *testing.T) {
	mark, private := cm.NewMark(0xff123456).With(3), []byte("abc\x00\x00")
	if got := mark.Append(nil); string(got) != "\xda\x27\xe2\x01\x12\x34\x56\x03" || cm.MarkIn(got) != mark || cm.MarkIn(got[:7]).Valid() {
		t.Errorf("the mark is %x", got)
	}
	for m, want := range map[cm.Mark]int{mark: 3, mark.With(0): 0, mark.With(200): 5, mark + 1<<32: 5, 3: 5} {
		if got := len(m.Trim(private)); got != want {
			t.Errorf("%x leaves %d bytes, want %d", m, got, want)
		}
	}
	if got := (cm.Parting{Expected: 0xfedcba, Known: true, Refusal: 0x62}).Append(nil, mark); string(got[cm.MarkSize:]) != "\x01\xfe\xdc\xba\x62" {
		t.Errorf("the parting is %x", got)
	}
	for _, p := range []cm.Parting{{}, {Known: true}, {Expected: 0xfedcba, Known: true, Refusal: 0x62}} {
		if got := cm.PartingIn(p.Append(nil, mark)); got != p || cm.PartingIn(p.Append(nil, 3)).Known {
			t.Errorf("%+v became %+v", p, got)
		}
	}
}

func FuzzMessage(f *testing.F) {
	for _, c := range layouts {
		f.Add(encode(&c.Message))
	}
	f.Add(captured(f, "rping")[0])
	f.Add(captured(f, "rping-ipv6")[0])
	f.Fuzz(func(t *testing.T, mad []byte) {
		var m, again cm.Message
		if m.Parse(mad) != nil {
			return
		}
		if err := again.Parse(encode(&m)); err != nil || !reflect.DeepEqual(again, m) {
			t.Fatalf("%+v became %+v, %v", m, again, err)
		}
		cm.MarkIn(m.Info).Trim(m.Private)
		cm.PartingIn(m.Private)
		var h, h2 cm.IPHeader
		if h.Parse(m.Private) == nil && (h2.Parse(ipHeader(h.Source.Addr(), h.Source.Port(), h.Dest)) != nil || h2 != h) {
			t.Fatalf("%+v became %+v", h, h2)
		}
	})
}
