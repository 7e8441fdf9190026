package bench

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

var validCase = Case{Transport: "iwarp", Op: "send", Mode: Rate, Size: 8, Blocks: 1, Window: 32, Memory: Heap}

func frame(body string) []byte {
	header := binary.BigEndian.AppendUint16(append([]byte(frameMagic), protocolVersion), uint16(len(body)))
	return append(header, body...)
}

func encode(t testing.TB, m message) []byte {
	t.Helper()
	var wire bytes.Buffer
	if err := writeMessage(&wire, m); err != nil {
		t.Fatal(err)
	}
	return wire.Bytes()
}

// A change to these bytes needs a new protocolVersion.
func TestMessageFormat(t *testing.T) {
	const body = `{"kind":"open","case":{"transport":"iwarp","op":"send","mode":"rate","size":8,"blocks":1,"window":32,"memory":"heap"},` +
		`"host":"127.0.0.1","port":1,"nonce":[2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],"round":{"seed":3,"duration_ns":4},"count":5,"text":"6"}`
	m := message{kindOpen, validCase, netip.MustParseAddr("127.0.0.1"), 1, nonce{2}, round{3, 4}, 5, "6"}
	if got := encode(t, m); string(got) != "DRTB\x02\x00\xf4"+body {
		t.Errorf("the message is %q", got)
	}
	kinds := []kind{kindHello, kindOpen, kindReady, kindUnusable, kindRound, kindCount, kindClose, kindBeat, kindFail}
	if fmt.Sprint(kinds) != "[hello open ready unusable round count close beat fail]" {
		t.Errorf("the kinds are %s", kinds)
	}
}

func TestBadMessagesAreRefused(t *testing.T) {
	open := func(change func(*Case)) []byte {
		c := validCase
		change(&c)
		return encode(t, message{Kind: kindOpen, Case: c})
	}
	for want, wire := range map[string][]byte{
		"doesn't speak":     []byte("GET / HTTP/1.1\r\n"),
		"same version":      []byte(frameMagic + "\x01\x00\x00"),
		"more than 4096":    frame(strings.Repeat(" ", maxFrameBody+1)),
		"unexpected EOF":    frame(`{"kind":"beat"}`)[:10],
		"invalid character": frame("beat"),
		"unknown kind of m": frame(`{"kind":"dance"}`),
		"the duration is -": encode(t, message{Kind: kindRound, Round: round{Duration: -1}}),
		"the duration is 2": encode(t, message{Kind: kindRound, Round: round{Duration: 2 * time.Hour}}),
		"the size is 1":     open(func(c *Case) { c.Size = MaxSize + 1 }),
		"the size is -1":    open(func(c *Case) { c.Size = -1 }),
		"the window is 0":   open(func(c *Case) { c.Window = 0 }),
		"window of 1":       open(func(c *Case) { c.Mode = Latency }),
		"8 bytes only":      open(func(c *Case) { c.Op, c.Size = "atomic", 4 }),
		"not one of":        open(func(c *Case) { c.Transport = "pigeon" }),
	} {
		if _, err := readMessage(bytes.NewReader(wire)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnyFailureFitsInAFrame(t *testing.T) {
	m, err := readMessage(bytes.NewReader(encode(t, message{Kind: kindFail, Text: strings.Repeat("\x00", 1<<17)})))
	if err != nil || len(m.Text) != maxText {
		t.Errorf("%d bytes, %v", len(m.Text), err)
	}
}

func FuzzReadMessage(f *testing.F) {
	for _, m := range []message{
		{Kind: kindOpen, Case: validCase, Nonce: nonce{1, 2, 3}},
		{Kind: kindReady, Port: 7471},
		{Kind: kindRound, Round: round{Seed: 1<<64 - 1, Duration: time.Second}},
		{Kind: kindFail, Text: "why"},
	} {
		wire := encode(f, m)
		f.Add(wire, false)
		f.Add(wire[frameHeaderSize:], true)
	}
	f.Fuzz(func(t *testing.T, wire []byte, bodyOnly bool) {
		if bodyOnly {
			wire = frame(string(wire))
		}
		m, err := readMessage(bytes.NewReader(wire))
		if err != nil {
			return
		}
		if c := m.Case; m.Kind == kindOpen && (c.Size < 1 || c.Size > MaxSize || c.Window < 1 || c.Window > MaxWindow) {
			t.Errorf("accepted %+v", c)
		}
		if len(m.Text) > maxText || len(wire) > maxFrameBody/8 {
			return // written again, it would be cut or could grow past a frame
		}
		if again, err := readMessage(bytes.NewReader(encode(t, m))); again != m || err != nil {
			t.Errorf("%+v became %+v, %v", m, again, err)
		}
	})
}
