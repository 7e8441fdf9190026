//go:build linux

package shm

import (
	"errors"
	"net/netip"
	"testing"

	"github.com/darter-rdma/darter/verbs"
)

func TestASourceMustBeOfThisHost(t *testing.T) {
	host := netip.MustParseAddr("127.0.0.1")
	for chosen, want := range map[string]string{"[::]:0": "127.0.0.1:0", "0.0.0.0:7": "127.0.0.1:7", "[::ffff:127.0.0.2]:7": "127.0.0.2:7"} {
		if got, err := sourceFor(host, netip.MustParseAddrPort(chosen)); err != nil || got.String() != want {
			t.Errorf("%s gives %v and the error %v, want %s", chosen, got, err, want)
		}
	}
	if _, err := sourceFor(host, netip.MustParseAddrPort("203.0.113.9:7")); !errors.Is(err, verbs.ErrInvalid) {
		t.Errorf("another host's address gives the error %v, want ErrInvalid", err)
	}
}
