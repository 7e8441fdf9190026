package ipoib

import (
	"net/netip"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/app/ipoib/tun"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/inet"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
)

func (h *host) sysctl(name, value string) {
	h.t.Helper()
	rig.Check(h.t, h.Do(func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) }))
}

// stopOffloads has the kernel complete checksums for an interface, and so split segments too.
func (h *host) stopOffloads(name string) {
	h.t.Helper()
	request := struct {
		name  [unix.IFNAMSIZ]byte
		value *[2]uint32
		_     [16]byte
	}{value: &[2]uint32{unix.ETHTOOL_STXCSUM, 0}}
	copy(request.name[:], name)
	raw, err := h.udp("127.0.0.1", 0).SyscallConn()
	rig.Check(h.t, err)
	rig.Check(h.t, raw.Control(func(fd uintptr) {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
			h.t.Errorf("stop the offloads of %s: %v", name, errno)
		}
	}))
}

// A kernel trusts the partial checksum and the segment size of a coalesced packet that is for itself. One that
// forwards it makes segments from them, which the next kernel checks.
func TestCoalescedPacketsAreForwarded(t *testing.T) {
	inLab(t, func() {
		l := newLab(t, "shm")
		a, router, far := l.join("--queues=1"), l.join("--queues=1"), l.newHost()
		rig.Check(t, router.Cable(rig.Context(t), "out", far.Host, 9000))
		router.stopOffloads("out")
		router.sysctl("ipv4/ip_forward", "1")
		router.sysctl("ipv6/conf/all/forwarding", "1")
		router.ip("address add 10.8.0.1/24 dev out\naddress add fd08::1/64 dev out nodad\naddress add fe80::1/64 dev out nodad")
		far.ip(`address add 10.8.0.2/24 dev eth0
			address add fd08::2/64 dev eth0 nodad
			route add default via 10.8.0.1
			route add ::/0 via fd08::1`)
		a.ip("route add 10.8.0.0/24 via 10.7.0.2\nroute add fd08::/64 via fd07::2")
		wantStream(a, far, "10.8.0.2")
		wantStream(a, far, "fd08::2")

		const margin = 100 // shows that some were coalesced
		fewest := uint64(2 * streamSize / router.report().MTU)
		segments, wrong := far.tcpCount("InSegs"), far.tcpCount("InCsumErrors")
		packets, sent := router.total(ipoib.RxPackets), a.total(ipoib.TxDatagrams)
		if wrong > 0 || segments < fewest || segments > sent || packets+margin > segments {
			t.Errorf("%d datagrams became %d packets, and those %d segments, of which %d are wrong", sent, packets, segments, wrong)
		}
	})
}

func TestRouterFlag(t *testing.T) {
	inLab(t, func() {
		h := newLab(t, "shm").join("--queues=1")
		s := newStranger(h)
		question := wire.Message{Kind: wire.Question, Sender: netip.MustParseAddr("fd07::50"), Target: netip.MustParseAddr(h.v6), From: s.link}
		for _, forwarding := range []string{"1", "0"} {
			h.sysctl("ipv6/conf/ib0/forwarding", forwarding)
			rig.Eventually(t, "the flag follows", func() bool {
				var m wire.Message
				s.send(s.host, question.Append(nil))
				s.await(func(_ wire.Type, body []byte) bool {
					var p inet.Packet
					return p.Parse(body) == nil && wire.IsDiscovery(&p) && m.ParseDiscovery(&p, body) == nil && m.Kind == wire.Answer
				})
				return m.Router == (forwarding == "1")
			})
		}
	})
}

func TestNoAddressWhileDown(t *testing.T) {
	inLab(t, func() {
		h, address := newLab(t, "shm").newHost(), netip.MustParsePrefix("10.7.0.1/24")
		iface, err := tun.Create(tun.Options{Name: "ib0", Addresses: []netip.Prefix{address}, Namespace: h.Path(), MTU: 1020, Queues: 1})
		rig.Check(t, err)
		defer iface.Close()
		for _, state := range []string{"down", "up"} {
			h.ip("link set ib0 " + state)
			if s, err := iface.Settings(); err != nil || slices.Contains(s.Addresses, address) != (state == "up") {
				t.Errorf("%s, it has %v: %v", state, s.Addresses, err)
			}
		}
	})
}
