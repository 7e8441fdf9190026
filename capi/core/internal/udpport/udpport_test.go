package udpport

import (
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/verbs"
)

func gid(text string) verbs.GID { return netip.MustParseAddr(text).As16() }

func TestSplit(t *testing.T) {
	for _, c := range []struct {
		shown string
		lid   uint16
		want  string
		port  uint16
	}{
		{"192.0.2.1", 0, "192.0.2.1", 0},
		{"192.0.2.1", 1, "192.0.2.1", 0},
		{"239.1.2.3", 0xc001, "239.1.2.3", 0},
		{"192.0.2.1", 40000, "192.0.2.1", 40000},
		{"::9c40:ffff:c000:201", 0, "192.0.2.1", 40000},
		{"2001:db8::9c40:ffff:c000:201", 0, "2001:db8::9c40:ffff:c000:201", 0},
		{"2001:db8::1", 40000, "2001:db8::1", 40000},
	} {
		if got, port := Split(gid(c.shown), c.lid); got != gid(c.want) || port != c.port {
			t.Errorf("%s with the LID %d gives %v and the port %d", c.shown, c.lid, netip.AddrFrom16(got), port)
		}
	}
}

func TestStandardPortIsNoLID(t *testing.T) {
	if standard, other, own := LID(0, 4791), LID(0, 40000), LID(7, 0); standard != 0 || other != 40000 || own != 7 {
		t.Errorf("the LIDs are %d, %d and %d", standard, other, own)
	}
}

func FuzzSplitUndoesJoin(f *testing.F) {
	f.Add(byte(192), byte(1), uint16(40000), uint16(5000))
	f.Fuzz(func(t *testing.T, first, last byte, port, lid uint16) {
		plain := verbs.GID(netip.AddrFrom4([4]byte{first, 0, 2, last}).As16())
		if got, gotPort := Split(Join(plain, port), lid); got != plain || port != 0 && gotPort != port {
			t.Errorf("%v and the port %d come back as %v and %d", plain, port, got, gotPort)
		}
	})
}
