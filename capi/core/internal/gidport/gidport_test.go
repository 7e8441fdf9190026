package gidport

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

func TestStandardPortLeavesNoTrace(t *testing.T) {
	if address := gid("192.0.2.1"); Join(address, 4791) != address || LID(4791) != 0 {
		t.Errorf("the GID is %v, and the LID %d", Join(address, 4791), LID(4791))
	}
}

func FuzzSplitUndoesJoin(f *testing.F) {
	f.Add([]byte{192, 0, 2, 1}, uint16(40000))
	f.Add(netip.IPv6Loopback().AsSlice(), uint16(4791))
	f.Fuzz(func(t *testing.T, bytes []byte, port uint16) {
		addr, ok := netip.AddrFromSlice(bytes)
		// The range that Join takes for itself is reserved in IPv6.
		if plain, _ := Split(addr.As16(), 0); !ok || plain != addr.As16() || port < firstLID || port > lastLID {
			return
		}
		if got, gotPort := Split(Join(addr.As16(), port), LID(port)); got != addr.As16() || gotPort != LID(port) {
			t.Errorf("%v and the port %d come back as %v and %d", addr, port, netip.AddrFrom16(got), gotPort)
		}
	})
}
