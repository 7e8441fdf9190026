//go:build linux

package roce_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

const (
	peerQPN, peerPSN = 0x123456, ib.NumberMask - 1 // which wraps at once
	peerMTU          = 256
	regionSize       = 4096
)

// A scripted is a queue pair that is connected, out of band, to a socket that a test drives by hand.
type scripted struct {
	t      testing.TB
	ctx    context.Context
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
	mr     *verbs.MR
	own    verbs.QPAddress

	socket *net.UDPConn
	to     netip.AddrPort
	psn    uint32 // of the peer's next request
}

func listenUDP(t testing.TB, host string) *net.UDPConn {
	t.Helper()
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(host)})
	rig.Check(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func addrOf(socket *net.UDPConn) netip.AddrPort { return socket.LocalAddr().(*net.UDPAddr).AddrPort() }

func newScripted(t testing.TB, options roce.Options) *scripted {
	t.Helper()
	s := newUnconnected(t, options)
	s.connectOutOfBand()
	return s
}

func newUnconnected(t testing.TB, options roce.Options) *scripted {
	t.Helper()
	s := &scripted{t: t, ctx: rig.Context(t), socket: listenUDP(t, "127.0.0.1"), psn: peerPSN}
	if options.Addr = loopback; options.AckTimeout == 0 {
		options.AckTimeout, options.FixedTimeout = time.Minute, true // or retransmissions would come between the packets expected
	}
	var err error
	s.device, err = roce.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, s.device)
	s.pd, err = s.device.NewPD()
	rig.Check(t, err)
	rig.CloseAtEnd(t, s.pd)
	s.cq, err = s.device.NewCQ(verbs.CQOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, s.cq)
	s.mr, err = s.pd.Alloc(regionSize, verbs.MROptions{Access: verbs.LocalWrite | verbs.RemoteRead | verbs.RemoteWrite | verbs.RemoteAtomic, ZeroBased: true})
	rig.Check(t, err)
	rig.CloseAtEnd(t, s.mr)
	s.qp, err = s.pd.NewQP(verbs.QPOptions{SendCQ: s.cq})
	rig.Check(t, err)
	rig.CloseAtEnd(t, s.qp)
	s.own, err = s.qp.Address()
	rig.Check(t, err)
	s.to = netip.AddrPortFrom(loopback, s.own.UDPPort)
	return s
}

func (s *scripted) connectOutOfBand() {
	s.t.Helper()
	peer := verbs.QPAddress{GID: loopback.As16(), QPN: peerQPN, PSN: peerPSN, MTU: peerMTU, UDPPort: addrOf(s.socket).Port()}
	rig.ConnectOutOfBand(s.t, s.qp, peer)
}

// sealFrom fills in the CRC of a packet that a socket is to send. Any identification will do.
func (s *scripted) sealFrom(socket *net.UDPConn, b []byte) []byte {
	var route ib.Route
	route.Init(addrOf(socket), s.to)
	route.Seal(b, 77)
	return b
}

func (s *scripted) encode(p ib.Packet) []byte {
	if p.DestQP == 0 {
		p.DestQP = s.own.QPN
	}
	if p.PKey == 0 {
		p.PKey = ib.DefaultPKey
	}
	b := make([]byte, p.Opcode.Size(len(p.Payload))+ib.CRCSize)
	copy(p.Put(b, len(p.Payload)), p.Payload)
	return s.sealFrom(s.socket, b)
}

func (s *scripted) write(b []byte) {
	s.t.Helper()
	_, err := s.socket.WriteToUDPAddrPort(b, s.to)
	rig.Check(s.t, err)
}

// request sends the peer's next request, and returns its PSN.
func (s *scripted) request(p ib.Packet) uint32 {
	p.PSN, p.AckRequest, s.psn = s.psn, true, (s.psn+1)&ib.NumberMask
	s.write(s.encode(p))
	return p.PSN
}

func (s *scripted) aWrite(payload string) ib.Packet {
	return ib.Packet{Opcode: ib.WriteOnly, PSN: s.psn, AckRequest: true, Key: s.mr.Remote(0).Key, Length: uint32(len(payload)), Payload: []byte(payload)}
}

func (s *scripted) next(patience time.Duration) (p ib.Packet, err error) {
	s.t.Helper()
	b := make([]byte, 2*ib.MaxMTU)
	rig.Check(s.t, s.socket.SetReadDeadline(time.Now().Add(patience)))
	n, err := s.socket.Read(b)
	if err != nil {
		return p, err
	}
	var route ib.Route
	if route.Init(s.to, addrOf(s.socket)); !route.Check(b[:n], 0) {
		s.t.Fatalf("a packet has a wrong CRC: %x", b[:n])
	}
	if rig.Check(s.t, p.Parse(b[:n-ib.CRCSize])); p.DestQP != peerQPN || p.PKey != ib.DefaultPKey {
		s.t.Fatalf("a packet is misaddressed: %+v", p)
	}
	return p, nil
}

func (s *scripted) expect(opcode ib.Opcode, psn uint32) ib.Packet {
	s.t.Helper()
	p, err := s.next(time.Minute)
	if rig.Check(s.t, err); p.Opcode != opcode || p.PSN != psn&ib.NumberMask {
		s.t.Fatalf("got a %v with PSN %#x and %v, want a %v with %#x", p.Opcode, p.PSN, p.Syndrome, opcode, psn&ib.NumberMask)
	}
	return p
}

func (s *scripted) expectAck(psn uint32, want ib.Syndrome) {
	s.t.Helper()
	if got := s.expect(ib.Acknowledge, psn).Syndrome; got != want {
		s.t.Fatalf("got %v (%#x), want %v", got, uint8(got), want)
	}
}

// expectSilence can miss a packet that comes late, but never fails without cause.
func (s *scripted) expectSilence() {
	s.t.Helper()
	if p, err := s.next(10 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Fatalf("got %+v and the error %v, want nothing", p, err)
	}
}

func (s *scripted) post(requests ...verbs.SendRequest) {
	s.t.Helper()
	_, err := s.qp.PostSend(requests)
	rig.Check(s.t, err)
}

func (s *scripted) completion(want verbs.Status) {
	s.t.Helper()
	var done [1]verbs.Completion
	_, err := s.cq.Wait(s.ctx, done[:])
	if rig.Check(s.t, err); done[0].Status != want {
		s.t.Fatalf("a request ended with %q, want %q; the queue pair's error is %v", done[0].Status, want, s.qp.Err())
	}
}

func (s *scripted) expectCount(name string, want uint64) {
	s.t.Helper()
	rig.Eventually(s.t, name, func() bool {
		counters, err := s.device.Counters()
		rig.Check(s.t, err)
		return counters[name] == want
	})
}

// markCongestion has the peer's packets arrive as if a router had marked them.
func (s *scripted) markCongestion() {
	raw, err := s.socket.SyscallConn()
	rig.Check(s.t, err, raw.Control(func(fd uintptr) { rig.Check(s.t, unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TOS, 3)) }))
}
