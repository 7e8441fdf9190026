package sockaddr_test

import (
	"net/netip"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/sockaddr"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestWriteThenRead(t *testing.T) {
	for written, want := range map[string]string{
		"192.0.2.1:258":          "192.0.2.1:258",
		"[::ffff:192.0.2.1]:258": "192.0.2.1:258",
		"[2001:db8::1]:258":      "[2001:db8::1]:258",
		"[2001:db8::1%lo]:258":   "[2001:db8::1]:258",
		"[fe80::1%lo]:258":       "[fe80::1%lo]:258",
	} {
		var room syscall.RawSockaddrInet6
		sockaddr.Write(&room, netip.MustParseAddrPort(written))
		got, err := sockaddr.Read(&room)
		if port := *cmem.Member[[2]byte](&room.Port); err != nil || got.String() != want || port != [2]byte{1, 2} {
			t.Errorf("%s came back as %v, %v, from the port's bytes %v", written, got, err, port)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	_, err := sockaddr.Read[syscall.RawSockaddr](nil)
	rig.Is(t, err, sockaddr.ErrUnreadable)
	_, err = sockaddr.Read(&syscall.RawSockaddrInet6{Family: syscall.AF_UNIX})
	rig.Is(t, err, syscall.EAFNOSUPPORT)
}
