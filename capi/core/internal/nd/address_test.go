package nd

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/internal/rig"
)

var vectors = map[string]string{
	"192.0.2.1:4791":     "020012b7c00002010000000000000000",
	"[fe80::1%7]:258":    "1700010200000000fe80000000000000000000000000000107000000",
	"[2001:db8::2]:0":    "170000000000000020010db800000000000000000000000200000000",
	"255.255.255.255:80": "02000050ffffffff0000000000000000",
}

func TestAddresses(t *testing.T) {
	for text, digits := range vectors {
		address := netip.MustParseAddrPort(text)
		raw, _ := hex.DecodeString(digits)
		if ParseAddress(raw) != address || !bytes.Equal(AppendAddress(nil, address), raw) || ParseAddress(raw[:len(raw)-1]).IsValid() {
			t.Errorf("%v is read as %v, and written as %x", address, ParseAddress(raw), AppendAddress(nil, address))
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	for _, digits := range vectors {
		raw, _ := hex.DecodeString(digits)
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if address := ParseAddress(raw); address.IsValid() && ParseAddress(AppendAddress(nil, address)) != address {
			t.Errorf("%v doesn't survive being written", address)
		}
	})
}

func TestLoopbackIsListedOnlyOnRequestOrAlone(t *testing.T) {
	others, err := hostaddr.Advertisable(netip.Addr{})
	rig.Check(t, err)
	for setting, listed := range map[string]bool{"": len(others) == 0, "1": true} {
		t.Setenv("DARTER_ND_LOOPBACK", setting)
		p, err := NewProvider(nil, io.Discard)
		rig.Check(t, err)
		if addrs := made(p.Addresses()); slices.Contains(addrs, loopback.Addr()) != listed || !slices.Equal(addrs[:len(others)], others) {
			t.Errorf("with %q the list is %v", setting, addrs)
		}
		want(t, p.Resolve(loopback.Addr()), Success)
		want(t, p.Resolve(netip.IPv4Unspecified()), InvalidAddress)
	}
	t.Setenv("DARTER_ND_LOOPBACK", "yes")
	if _, err := NewProvider(nil, io.Discard); err == nil || !strings.Contains(err.Error(), "set it to 1") {
		t.Errorf("a bad setting gave %v", err)
	}
}
