package rdmap_test

import (
	"bytes"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/ddp"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/internal/wire/rdmap"
)

// The captures of siw hold no atomics and no Terminate, so tshark is the
// independent reader of those.
func TestTsharkAgrees(t *testing.T) {
	if _, err := exec.LookPath("tshark"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("tshark is not installed")
	}
	request := mpa.Startup{CRC: true, Revision: 2, Enhanced: true, IRD: 4, ORD: 4}
	reply := request
	reply.Reply = true
	conn := capture.Conn{
		Client: netip.MustParseAddrPort("192.0.2.3:40000"),
		Server: netip.MustParseAddrPort("192.0.2.2:7174"),
		Chunks: []capture.Chunk{{Data: request.Append(nil)}, {FromServer: true, Data: reply.Append(nil)}},
	}
	send := func(fromServer bool, o rdmap.Opcode, payload []byte) {
		s := segment{ddp.Header{Last: true, Queue: o.Queue(), MSN: 1}, o, payload}
		conn.Chunks = append(conn.Chunks, capture.Chunk{FromServer: fromServer, Data: s.fpdu(true)})
	}
	b := make([]byte, 64)
	atomic := rdmap.Atomic{
		Op: rdmap.CompareSwap, ID: 11, STag: 12, Offset: 16, Data: 13, DataMask: 0xFF, Compare: 14, CompareMask: math.MaxUint64,
	}
	atomic.Put(b)
	send(false, rdmap.AtomicRequest, b[:rdmap.AtomicSize])
	(&rdmap.AtomicResult{ID: 11, Original: 14}).Put(b)
	send(true, rdmap.AtomicResponse, b[:rdmap.AtomicResultSize])
	send(false, rdmap.Send, []byte("odd"))
	termination := rdmap.Termination{Cause: rdmap.MessageTooLong, HasSegment: true, SegmentLength: 21}
	send(true, rdmap.Terminate, b[:termination.Put(b)])

	pcap, err := conn.Pcap()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "darter.pcap")
	if err := os.WriteFile(path, pcap, 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	tshark := exec.CommandContext(t.Context(), "tshark", "-n", "-V", "-r", path, "--disable-protocol", "rpcordma",
		"-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE")
	tshark.Stderr = &stderr
	output, err := tshark.Output()
	if err != nil {
		t.Fatalf("tshark: %v\n%s", err, &stderr)
	}
	// tshark 4.0 gives the original value the label of the field before it.
	report := strings.Replace(string(output), "Original Request Identifier: 14", "Original Remote Data Value: 14", 1)
	for text, want := range map[string]int{
		"Good CRC32":                     4,
		"Malformed":                      0,
		"incorrect":                      0,
		"Expert Info (Error":             0,
		"OpCode: CmpSwap":                1,
		"Request Identifier: 11":         2,
		"Remote STag: 12":                1,
		"Remote Tagged Offset: 16":       1,
		"Swap Data: 13":                  1,
		"Swap Mask: 0x00000000000000ff":  1,
		"Compare Data: 14":               1,
		"Original Remote Data Value: 14": 1,
		"Layer: DDP":                     1,
		"DDP Message too long":           1,
		"DDP Segment Length: 0015":       1,
	} {
		if got := strings.Count(report, text); got != want {
			t.Errorf("tshark says %q %d times, want %d", text, got, want)
		}
	}
	if t.Failed() {
		t.Logf("%s", output)
	}
}
