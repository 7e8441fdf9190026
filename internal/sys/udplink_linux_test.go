package sys_test

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// An end is a socket on every address of a test's own network.
type end struct {
	*sys.UDPSocket
	*sys.UDPReader
	t *testing.T
}

func openEnd(t *testing.T) end {
	s, err := sys.OpenUDP(netip.AddrPort{}, 0)
	rig.Check(t, err)
	t.Cleanup(s.Close)
	return end{s, sys.NewUDPReader(s), t}
}

func (e end) at(ip string) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(ip), e.Addr().Port())
}

func (e end) write(d sys.Datagram) error {
	_, err := new(sys.UDPWriter).Write(e.UDPSocket, []sys.Datagram{d})
	return err
}

func (e end) read() sys.Datagram {
	var batch []sys.Datagram
	rig.Eventually(e.t, "a packet arrives", func() bool { batch, _ = e.Read(); return len(batch) > 0 })
	return batch[0]
}

func rawSocket(t *testing.T, family, kind, protocol int) int {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	rig.Check(t, err)
	t.Cleanup(func() { sys.CloseFD(fd) })
	return fd
}

func TestUDPZones(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, `link set lo up
			link add left type veth peer name right
			address add fe80::1/64 dev left nodad
			address add fe80::2/64 dev right nodad
			link set left up
			link set right up`)
		rig.AwaitCarrier(t, "left", "right")
		a, b := openEnd(t), openEnd(t)
		from, to := a.at("fe80::1%left"), b.at("fe80::2%left")
		if source, mtu, err := sys.PathMTU(from.Addr(), to); source != from.Addr() || mtu != 1500 || err != nil {
			t.Errorf("the path: %v, %d, %v", source, mtu, err)
		}
		rig.Check(t, a.write(sys.Datagram{Local: from.Addr(), Remote: to}))
		d := b.read()
		if d.Local != b.at("fe80::2%right").Addr() || d.Remote != a.at("fe80::1%right") {
			t.Errorf("the packet is %v", d)
		}
		rig.Check(t, b.write(d))
		if d = a.read(); d.Local != from.Addr() || d.Remote != to {
			t.Errorf("the answer is %v", d)
		}
	})
}

func TestUDPKeepsToThePath(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up mtu 1500")
		a, b := openEnd(t), openEnd(t)
		for _, ip := range []string{"127.0.0.1", "::1"} {
			if err := a.write(sys.Datagram{Remote: b.at(ip), Bytes: make([]byte, 1480)}); !errors.Is(err, syscall.EMSGSIZE) {
				t.Errorf("a long packet to %s: %v", ip, err)
			}
			err := a.write(sys.Datagram{Remote: b.at(ip), Bytes: make([]byte, 2000), Segment: 1480})
			if !errors.Is(err, syscall.EMSGSIZE) && !errors.Is(err, syscall.EINVAL) {
				t.Errorf("a train of long packets to %s: %v", ip, err)
			}
		}
		if err := a.write(sys.Datagram{Remote: b.at("10.0.0.1")}); !errors.Is(err, syscall.ENETUNREACH) {
			t.Errorf("a packet with no route: %v", err)
		}
		if f, ok := a.Fault(); ok {
			t.Errorf("reported twice: %+v", f)
		}

		// A router's "fragmentation needed", for a packet from a to b.
		be := binary.BigEndian
		report := []byte{3, 4, 0, 0, 0, 0, 1300 >> 8, 1300 & 0xff, 0x45, 0, 5, 0, 0, 0, 0x40, 0, 64, 17, 0, 0, 127, 0, 0, 1, 127, 0, 0, 2}
		report = append(be.AppendUint16(be.AppendUint16(report, a.Addr().Port()), b.Addr().Port()), 0, 0, 0, 0, 'h', 'i')
		sum := 0
		for i := 0; i < len(report); i += 2 {
			sum += int(be.Uint16(report[i:]))
		}
		be.PutUint16(report[2:], ^uint16(sum%0xffff))
		rig.Check(t, unix.Sendto(rawSocket(t, unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP), report, 0, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		rig.Eventually(t, "there is a fault", func() bool { _, faults := a.Read(); return faults })
		if f, _ := a.Fault(); f.Remote != b.at("127.0.0.2") || f.Err != syscall.EMSGSIZE || f.MTU != 1300 || string(f.Bytes) != "hi" {
			t.Errorf("the fault is %+v", f)
		}
	})
}

func TestUDPNumbersItsPackets(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up gso_max_segs 1") // so that trains are taken apart, as for a wire
		tap := rawSocket(t, unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_UDP)
		a, b := openEnd(t), openEnd(t)
		for _, count := range []int{1, 3, 1, 4} {
			rig.Check(t, a.write(sys.Datagram{Remote: b.at("127.0.0.1"), Bytes: make([]byte, 100*count), Segment: 100}))
			for id := range count {
				var header [20]byte
				rig.Eventually(t, "a packet arrives", func() bool { n, _ := unix.Read(tap, header[:]); return n > 0 })
				if [4]byte(header[4:]) != [4]byte{0, byte(id), 0x40, 0} {
					t.Errorf("packet %d of %d has the header %x", id, count, header)
				}
			}
		}
	})
}

func TestUDPNeedsNoChecksum(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		e, fd := openEnd(t), rawSocket(t, unix.AF_INET6, unix.SOCK_DGRAM, 0)
		rig.Check(t, unix.SetsockoptInt(fd, unix.SOL_UDP, unix.UDP_NO_CHECK6_TX, 1))
		rig.Check(t, unix.Sendto(fd, []byte("bare"), 0, &unix.SockaddrInet6{Port: int(e.Addr().Port()), Addr: [16]byte{15: 1}}))
		if d := e.read(); string(d.Bytes) != "bare" {
			t.Errorf("the packet is %v", d)
		}
	})
}
