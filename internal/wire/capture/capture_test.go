package capture

import (
	"bytes"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

var (
	client = netip.MustParseAddrPort("192.0.2.3:40000")
	server = netip.MustParseAddrPort("192.0.2.2:7174")
)

func parseOne(t *testing.T, pcap []byte) Conn {
	t.Helper()
	conns, err := Parse(pcap)
	if err != nil || len(conns) != 1 {
		t.Fatalf("Parse: %d connections, error %v", len(conns), err)
	}
	return conns[0]
}

func TestRoundTrip(t *testing.T) {
	large := bytes.Repeat([]byte("0123456"), 10000)
	conn := Conn{client, server, []Chunk{{false, []byte("hello")}, {true, nil}, {true, large}}}
	pcap, err := conn.Pcap()
	if err != nil {
		t.Fatal(err)
	}
	want := Conn{client, server, []Chunk{conn.Chunks[0], {true, large[:maxSegment]}, {true, large[maxSegment:]}}}
	if !reflect.DeepEqual(parseOne(t, pcap), want) {
		t.Error("the connection changed on its way through a file")
	}
}

func TestPcapNeedsIPv4(t *testing.T) {
	for _, conn := range []Conn{{}, {Client: client, Server: netip.MustParseAddrPort("[2001:db8::2]:7174")}} {
		if _, err := conn.Pcap(); err == nil {
			t.Errorf("%+v was accepted", conn)
		}
	}
}

// firstSeq makes the sequence numbers wrap inside the data.
const firstSeq = math.MaxUint32 - 3

var syn = segment{from: client, to: server, seq: firstSeq, flags: flagSYN}

func dataAt(offset uint32, text string) segment {
	return segment{from: client, to: server, seq: firstSeq + 1 + offset, flags: flagACK, data: []byte(text)}
}

func TestReassembly(t *testing.T) {
	for name, segments := range map[string][]segment{
		"reordered":       {syn, dataAt(6, "gh"), dataAt(2, "cdef"), dataAt(0, "ab")},
		"retransmitted":   {syn, syn, dataAt(0, "abcd"), dataAt(0, "ab"), dataAt(4, "efgh"), dataAt(4, "efgh")},
		"overlapping":     {syn, dataAt(0, "abc"), dataAt(4, "efgh"), dataAt(1, "bcdef")},
		"data before SYN": {dataAt(0, "stale"), syn, dataAt(0, "abcdefgh")},
	} {
		conn := parseOne(t, encodeFile(segments))
		if sent, received := conn.Streams(); string(sent) != "abcdefgh" || received != nil {
			t.Errorf("%s: client sent %q, server %q", name, sent, received)
		}
	}
}

func TestReusedPortIsANewConnection(t *testing.T) {
	again := syn
	again.seq = 99
	conns, err := Parse(encodeFile([]segment{syn, dataAt(0, "one"), again, dataAt(103, "two")}))
	want := []Conn{{client, server, []Chunk{{Data: []byte("one")}}}, {client, server, []Chunk{{Data: []byte("two")}}}}
	if err != nil || !reflect.DeepEqual(conns, want) {
		t.Errorf("got %v, %v", conns, err)
	}
}

func TestParseErrors(t *testing.T) {
	good := encodeFile([]segment{syn})
	with := func(at int, b byte) []byte {
		file := bytes.Clone(good)
		file[at] = b
		return file
	}
	const ipLength = fileHeaderSize + recordHeaderSize + ethernetSize + 2
	for want, file := range map[string][]byte{
		"shorter than":       good[:fileHeaderSize-1],
		"not a classic pcap": with(0, 0x0A),
		"link type 113":      with(20, 113),
		"inside packet 1":    good[:len(good)-1],
		"cut short":          with(ipLength, 1),
		"missing":            encodeFile([]segment{syn, dataAt(1, "b")}),
	} {
		if _, err := Parse(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	synAck := segment{from: server, to: client, flags: flagSYN | flagACK}
	f.Add(encodeFile([]segment{syn, synAck, dataAt(2, "cd"), dataAt(0, "abc")}))
	f.Fuzz(func(t *testing.T, file []byte) {
		conns, _ := Parse(file)
		for _, conn := range conns {
			if conn.Client == conn.Server {
				continue // its two directions cannot be told apart
			}
			pcap, err := conn.Pcap()
			if err != nil {
				t.Fatal(err)
			}
			if again := parseOne(t, pcap); !reflect.DeepEqual(again, conn) {
				t.Fatalf("%v became %v", conn, again)
			}
		}
	})
}
