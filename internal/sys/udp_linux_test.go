package sys

import (
	"bytes"
	"errors"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

var (
	loopback4, second4 = netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	loopback6          = netip.IPv6Loopback()
)

// An arrangement is the addresses that two sockets are bound to, and those that they use.
type arrangement struct {
	name                       string
	sender, receiver, from, to netip.Addr
}

var arrangements = []arrangement{
	{"ipv4", loopback4, second4, loopback4, second4},
	{"ipv6", loopback6, loopback6, loopback6, loopback6},
	{"any4", netip.IPv4Unspecified(), netip.IPv4Unspecified(), second4, loopback4},
	{"both4", netip.Addr{}, netip.Addr{}, second4, loopback4},
	{"both6", netip.Addr{}, netip.Addr{}, loopback6, loopback6},
}

func openUDP(t testing.TB, ip netip.Addr, buffer int) *UDPSocket {
	t.Helper()
	s, err := OpenUDP(netip.AddrPortFrom(ip, 0), buffer)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// open returns the sockets, and a datagram with no bytes that goes from one to the other.
func (a arrangement) open(t testing.TB) (sender, receiver *UDPSocket, d Datagram) {
	t.Helper()
	if _, _, err := PathMTU(a.from, netip.AddrPortFrom(a.to, 1)); err != nil && a.to.Is6() {
		t.Skip("no IPv6:", err)
	}
	sender, receiver = openUDP(t, a.sender, 1<<20), openUDP(t, a.receiver, 1<<20)
	return sender, receiver, Datagram{Local: a.from, Remote: netip.AddrPortFrom(a.to, receiver.Addr().Port())}
}

func eachArrangement(t *testing.T, test func(*testing.T, arrangement)) {
	for _, a := range arrangements {
		t.Run(a.name, func(t *testing.T) { test(t, a) })
	}
}

func writeAll(t testing.TB, w *UDPWriter, s *UDPSocket, batch ...Datagram) {
	if sent, err := w.Write(s, batch); sent != len(batch) || err != nil {
		t.Fatalf("sent %d of %d: %v", sent, len(batch), err)
	}
}

// await waits until the socket has input or a fault.
func await(t testing.TB, s *UDPSocket) {
	t.Helper()
	if !signalled(s, 10*time.Second) {
		t.Fatal("nothing arrived")
	}
}

func signalled(s *UDPSocket, limit time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(s.socket.fd), Events: unix.POLLIN}}, int(limit.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// readPackets returns n packets, with trains taken apart.
func readPackets(t *testing.T, r *UDPReader, n int) (packets []Datagram) {
	t.Helper()
	for len(packets) < n {
		await(t, r.socket)
		batch, _ := r.Read()
		for _, d := range batch {
			packets = append(packets, split(d)...)
		}
	}
	return packets
}

func split(d Datagram) (packets []Datagram) {
	rest, segment := bytes.Clone(d.Bytes), d.Segment
	for d.Segment = 0; 0 < segment && segment < len(rest); rest = rest[segment:] {
		d.Bytes = rest[:segment]
		packets = append(packets, d)
	}
	d.Bytes = rest
	return append(packets, d)
}

func counting(n, start int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte((start + i) % 251)
	}
	return b
}

func exchange(t *testing.T, a arrangement) {
	sender, receiver, d := a.open(t)
	var batch, want []Datagram
	for i := range 2*UDPBatch + 3 {
		shape := [][2]int{{40, 0}, {0, 0}, {1000, 1000}, {100, 60}, {sender.MaxSegments() * 16, 16}, {4100, 1024}, {7, 9}}[i%7]
		d.Bytes, d.Segment, d.Class = counting(shape[0], i), shape[1], []uint8{0, DefaultClass, 0x63}[i%3]
		batch = append(batch, d)
	}
	d.Bytes, d.Segment = counting(MaxTrain, 0), 1200
	batch = append(batch, d)
	for _, d := range batch {
		d.Local, d.Remote, d.Class = a.to, netip.AddrPortFrom(a.from, sender.Addr().Port()), max(d.Class, DefaultClass)
		want = append(want, split(d)...)
	}
	var w UDPWriter
	r := NewUDPReader(receiver)
	for _, size := range []int{len(batch), 1} {
		for i := 0; i < len(batch); i += size {
			writeAll(t, &w, sender, batch[i:i+size]...)
		}
		for i, got := range readPackets(t, r, len(want)) {
			if w := want[i]; got.Local != w.Local || got.Remote != w.Remote || got.Class != w.Class || !bytes.Equal(got.Bytes, w.Bytes) {
				t.Fatalf("packet %d is %v, want %v", i, got, w)
			}
		}
		if rest, faults := r.Read(); len(rest) > 0 || faults || r.More() {
			t.Fatalf("at the end: %d datagrams, faults %v, more %v", len(rest), faults, r.More())
		}
	}
}

func TestUDPExchange(t *testing.T) { eachArrangement(t, exchange) }

func TestUDPAllocatesNothing(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a arrangement) {
		sender, receiver, d := a.open(t)
		d.Bytes, d.Segment = make([]byte, 100), 60
		w, r, batch := new(UDPWriter), NewUDPReader(receiver), []Datagram{d, d, d}
		if n := testing.AllocsPerRun(20, func() {
			batch[0].Class++
			writeAll(t, w, sender, batch...)
			for r.Read(); r.More(); {
				r.Read()
			}
		}); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}

func TestUDPBindIsExclusive(t *testing.T) {
	first := openUDP(t, netip.Addr{}, 0)
	s, err := first.Succeed(0)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, ip := range []netip.Addr{{}, loopback4} {
		if _, err := OpenUDP(netip.AddrPortFrom(ip, s.Addr().Port()), 0); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("binding %v again: %v", ip, err)
		}
	}
	fd, err := udpSocket(loopback4)
	if err != nil {
		t.Fatal(err)
	}
	defer CloseFD(fd)
	own := netip.AddrPortFrom(loopback4, s.Addr().Port())
	if err := errors.Join(first.AdmitGroups(), s.AdmitGroups()); err != nil {
		t.Fatal(err)
	}
	group, err := OpenGroup(netip.AddrPortFrom(netip.MustParseAddr("239.1.2.3"), own.Port()), 1, 0) // on loopback
	if err != nil {
		t.Fatalf("sharing the port with a group: %v", err)
	}
	defer group.Close()
	if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), attach(unix.SYS_BIND, fd, own)); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a stranger's bind with SO_REUSEADDR: %v", err)
	}
	writeAll(t, new(UDPWriter), first, Datagram{Remote: own, Bytes: []byte{1}})
	for r, deadline := NewUDPReader(s), time.Now().Add(10*time.Second); ; {
		if got, _ := r.Read(); len(got) > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the successor gets nothing")
		}
	}
	if _, err := OpenUDP(netip.MustParseAddrPort("[fe80::1%nowhere]:0"), 0); err == nil {
		t.Error("bound to an interface that doesn't exist")
	}
}

func TestUDPCountsDrops(t *testing.T) {
	sender, receiver := openUDP(t, loopback4, 0), openUDP(t, loopback4, 8<<10)
	if n := receiver.ReceiveBuffer(); n != 16<<10 {
		t.Errorf("the buffer has %d bytes", n)
	}
	const count = 100
	for range count {
		writeAll(t, new(UDPWriter), sender, Datagram{Remote: receiver.Addr(), Bytes: make([]byte, 1000)})
	}
	read := 0
	for r := NewUDPReader(receiver); read+receiver.Drops() < count; {
		read += len(readPackets(t, r, 1))
	}
	if drops := receiver.Drops(); drops == 0 || read+drops != count {
		t.Errorf("of %d packets, %d were read and %d dropped", count, read, drops)
	}
}

// refused returns a datagram like d, for a port that nobody has.
func refused(t *testing.T, a arrangement, d Datagram) Datagram {
	gone := openUDP(t, a.receiver, 0)
	gone.Close()
	d.Remote, d.Bytes = netip.AddrPortFrom(a.to, gone.Addr().Port()), []byte("to nobody")
	return d
}

func TestUDPFaults(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a arrangement) {
		sender, receiver, good := a.open(t)
		bad := refused(t, a, good)
		w, r, far := new(UDPWriter), NewUDPReader(sender), NewUDPReader(receiver)
		for _, c := range []struct {
			writes    [][]Datagram
			bad, good int
		}{
			{[][]Datagram{{bad}}, 1, 0},
			{[][]Datagram{{bad}, {good}}, 1, 1},
			{[][]Datagram{{bad, good}}, 1, 1},
			{[][]Datagram{{good, bad, bad, good, bad, good}}, 3, 3},
		} {
			for _, batch := range c.writes {
				writeAll(t, w, sender, batch...)
			}
			if got := readPackets(t, far, c.good); len(got) != c.good {
				t.Errorf("%d packets arrived, want %d", len(got), c.good)
			}
			for range c.bad {
				await(t, sender)
				for range 2 {
					if _, faults := r.Read(); !faults {
						t.Fatal("Read reports no fault")
					}
				}
				if f, ok := r.Fault(); !ok || f.Remote != bad.Remote || f.Err != syscall.ECONNREFUSED || !bytes.Equal(f.Bytes, bad.Bytes) {
					t.Fatalf("the fault is %+v, %v", f, ok)
				}
			}
			_, ok := r.Fault()
			if _, faults := r.Read(); ok || faults || signalled(sender, 0) {
				t.Fatalf("a fault is left: %v, %v", ok, faults)
			}
		}
	})
}

func TestUDPFaultsFailNoOtherWriter(t *testing.T) {
	a := arrangements[0]
	sender, receiver, good := a.open(t)
	bad := refused(t, a, good)
	var group sync.WaitGroup
	defer group.Wait()
	done := make(chan struct{})
	defer close(done)
	group.Go(func() {
		for w, r := new(UDPWriter), NewUDPReader(sender); ; {
			select {
			case <-done:
				return
			default:
			}
			if _, err := w.Write(sender, []Datagram{bad, bad, bad, bad}); err != nil {
				t.Error(err)
			}
			for ok := true; ok; {
				_, ok = r.Fault()
			}
		}
	})
	w, r := new(UDPWriter), NewUDPReader(receiver)
	for i := range 2000 {
		good.Bytes = counting(8, i)
		sent, err := w.Write(sender, []Datagram{good})
		if err != nil {
			t.Fatal(err)
		}
		if got := readPackets(t, r, sent); len(got) != sent || sent == 1 && !bytes.Equal(got[0].Bytes, good.Bytes) {
			t.Fatalf("packet %d arrived as %v", i, got)
		}
	}
}

func TestUDPErrorsNameTheirDatagram(t *testing.T) {
	sender, receiver, good := arrangement{from: loopback4, to: loopback4}.open(t)
	w, r := new(UDPWriter), NewUDPReader(receiver)
	for want, bad := range map[syscall.Errno]Datagram{
		syscall.EMSGSIZE:     {Remote: good.Remote, Bytes: make([]byte, 1<<16-1)},
		syscall.EINVAL:       {Remote: good.Remote, Bytes: make([]byte, 4000), Segment: 1},
		syscall.EDESTADDRREQ: {},
		syscall.EAFNOSUPPORT: {Local: loopback6, Remote: good.Remote},
		syscall.ENODEV:       {Remote: netip.MustParseAddrPort("[fe80::1%nowhere]:1")},
	} {
		if sent, err := w.Write(sender, []Datagram{good, good, bad, good}); sent != 2 || !errors.Is(err, want) {
			t.Errorf("sent %d: %v, want %v", sent, err, want)
		}
		if got := readPackets(t, r, 2); len(got) != 2 {
			t.Errorf("%d packets arrived", len(got))
		}
	}
	if f, ok := NewUDPReader(sender).Fault(); ok || signalled(sender, 0) {
		t.Errorf("a fault is left: %+v", f)
	}
}

func TestPathMTU(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a arrangement) {
		_, receiver, d := a.open(t)
		if source, mtu, err := PathMTU(a.from, d.Remote); source != a.from || mtu < 1280 || err != nil {
			t.Errorf("from %v: %v, %d, %v", a.from, source, mtu, err)
		}
		if source, _, err := PathMTU(netip.Addr{}, d.Remote); !source.IsLoopback() || source.Is4() != a.to.Is4() || err != nil {
			t.Errorf("from anywhere: %v, %v", source, err)
		}
		if signalled(receiver, 0) {
			t.Error("something was sent")
		}
	})
	if _, _, err := PathMTU(loopback6, netip.AddrPortFrom(loopback4, 1)); !errors.Is(err, syscall.EAFNOSUPPORT) {
		t.Errorf("between families: %v", err)
	}
}
