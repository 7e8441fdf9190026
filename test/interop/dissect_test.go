//go:build interop

package interop

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/capture"
	"github.com/darter-rdma/darter/internal/wire/mpa"
)

func needTshark(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("tshark"); err != nil {
		lacks(t, "tshark")
	}
}

// A node is a packet, a protocol or a field in tshark's PDML.
type node struct {
	Name     string `xml:"name,attr"`
	Show     string `xml:"show,attr"`
	Label    string `xml:"showname,attr"`
	Children []node `xml:",any"`
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for i := range n.Children {
		n.Children[i].walk(visit)
	}
}

// A dissection is tshark's reading of one frame or packet, by field name without the protocol's prefix.
type dissection map[string]*node

// runTshark returns tshark's reading of a capture. It is told to leave out some protocols, which
// would guess at the payloads.
func runTshark(t *testing.T, pcap []byte, without ...string) (root node) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "darter.pcap")
	rig.Check(t, os.WriteFile(path, pcap, 0o600))
	tshark := exec.CommandContext(t.Context(), "tshark", "-n", "-r", path, "-T", "pdml")
	for _, protocol := range without {
		tshark.Args = append(tshark.Args, "--disable-protocol", protocol)
	}
	var stderr bytes.Buffer
	tshark.Stderr = &stderr
	output, err := tshark.Output()
	if err != nil {
		t.Fatalf("tshark: %v\n%s", err, &stderr)
	}
	rig.Check(t, xml.Unmarshal(output, &root))
	return root
}

// dissect has tshark read a connection, and returns the MPA frames in both directions,
// in order. It fails the test if tshark finds fault with any.
func dissect(t *testing.T, conn *capture.Conn) (frames []dissection) {
	t.Helper()
	pcap, err := conn.Pcap()
	rig.Check(t, err)
	root := runTshark(t, pcap, "rpcordma", "smb_direct")
	root.walk(func(n *node) {
		if n.Name == "iwarp_mpa" {
			frames = append(frames, dissection{})
		}
		if name, ours := strings.CutPrefix(n.Name, "iwarp_"); ours {
			frames[len(frames)-1][name] = n
		}
		// Remarks of the group Sequence are about TCP's opening and closing.
		if n.Name == "_ws.malformed" || n.Name == "_ws.expert" && !strings.Contains(n.Label, "/Sequence)") {
			t.Errorf("tshark says %q near frame %d", n.Label, len(frames)-1)
		}
	})
	return frames
}

// fields is what a frame must show. Each value is a number or bytes, as tshark prints
// them, or else a part of the field's label.
type fields map[string]string

func (f fields) and(more fields) fields {
	all := maps.Clone(f)
	maps.Copy(all, more)
	return all
}

func number[N int | uint32 | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func octets(b []byte) string { return strings.ReplaceAll(fmt.Sprintf("% x", b), " ", ":") }

func (n *node) shows(want string) bool {
	if _, err := strconv.ParseUint(want, 10, 64); err != nil {
		return n.Show == want || strings.Contains(n.Label, want)
	}
	// Flags are digits up to tshark 4.0, and words after it.
	got, err := strconv.ParseUint(strings.NewReplacer("True", "1", "False", "0").Replace(n.Show), 0, 64)
	return err == nil && number(got) == want
}

func (d dissection) differences(want fields) (all []string) {
	for name, value := range want {
		if field := d[name]; field == nil {
			all = append(all, "no "+name)
		} else if !field.shows(value) {
			all = append(all, fmt.Sprintf("%s is %q (%q), want %q", name, field.Show, field.Label, value))
		}
	}
	return all
}

// expectFrames checks that tshark finds these frames and no others, and as many as
// Darter's codec does.
func expectFrames(t *testing.T, conn *capture.Conn, want []fields) {
	t.Helper()
	got := dissect(t, conn)
	client, server := conn.Streams()
	if counted := countFrames(t, client) + countFrames(t, server); len(got) != counted || len(got) != len(want) {
		t.Errorf("tshark finds %d frames and the codec %d, want %d", len(got), counted, len(want))
	}
	for i := range min(len(got), len(want)) {
		for _, difference := range got[i].differences(want[i]) {
			t.Errorf("frame %d: %s", i, difference)
		}
	}
}

func countFrames(t *testing.T, stream []byte) int {
	t.Helper()
	end, err := mpa.StartupSize(stream)
	rig.Check(t, err)
	count := 1
	for ; end+mpa.LengthSize <= len(stream); count++ {
		end += mpa.FrameSize(mpa.Length(stream[end:]))
	}
	if end != len(stream) {
		t.Errorf("a stream ends inside frame %d", count)
	}
	return count
}
