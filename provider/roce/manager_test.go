//go:build linux

package roce_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A station is a device that makes connections by address.
type station struct {
	testing.TB
	ctx    context.Context
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
}

func newStation(t testing.TB, options roce.Options) *station {
	s := &station{TB: t, ctx: rig.Context(t)}
	s.device = kept(roce.Open(options))(t)
	s.pd = kept(s.device.NewPD())(t)
	s.cq = kept(s.device.NewCQ(verbs.CQOptions{}))(t)
	return s
}

// kept closes an object at the end of the test.
func kept[T io.Closer](object T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		rig.Check(t, err)
		rig.CloseAtEnd(t, object)
		return object
	}
}

func (s *station) newQP() *verbs.QP {
	return kept(s.pd.NewQP(verbs.QPOptions{SendCQ: s.cq, RecvCQ: s.cq}))(s)
}

func (s *station) listen(address string) *verbs.Listener {
	s.Helper()
	return kept(s.device.Listen(address, verbs.ListenOptions{}))(s)
}

func (s *station) accept(ln *verbs.Listener, qp *verbs.QP) error {
	request, err := ln.Next(s.ctx)
	if err != nil {
		return err
	}
	return request.Accept(s.ctx, qp, verbs.ConnOptions{})
}

func (s *station) await(status verbs.Status) {
	s.Helper()
	var c [1]verbs.Completion
	if _, err := s.cq.Wait(s.ctx, c[:]); err != nil || c[0].Status != status {
		s.Fatalf("got %v, %v; want %v", c[0].Status, err, status)
	}
}

// reach connects to a listener of the server, and sends it a message of several packets.
func (s *station) reach(server *station, ln *verbs.Listener, host string) {
	s.Helper()
	const size = 10_000
	piece := func(s *station, b []byte) []verbs.Piece {
		return []verbs.Piece{kept(s.pd.Register(b, verbs.MROptions{Access: verbs.LocalWrite}))(s).Slice(0, size)}
	}
	sent, got := rig.Pattern(1, size), make([]byte, size)
	source, sink, ours, theirs := piece(s, sent), piece(server, got), s.newQP(), server.newQP()
	_, err := theirs.PostRecv([]verbs.RecvRequest{{Local: sink}})
	rig.Check(s, err)
	accepted := make(chan error, 1)
	go func() { accepted <- server.accept(ln, theirs) }()
	_, err = ours.Connect(s.ctx, net.JoinHostPort(host, fmt.Sprint(ln.Addr().Port())), verbs.ConnOptions{})
	rig.Check(s, err)
	_, err = ours.PostSend([]verbs.SendRequest{{Op: verbs.OpSend, Local: source}})
	rig.Check(s, err, <-accepted)
	s.await(verbs.StatusSuccess)
	if server.await(verbs.StatusSuccess); string(got) != string(sent) {
		s.Fatal("the message has changed")
	}
}

// ownNetwork runs a test in which every port is free.
func ownNetwork(t *testing.T, test func()) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		test()
	})
}

func TestDevicesListenOnOneAddress(t *testing.T) {
	ownNetwork(t, func() {
		first, second, client := newStation(t, roce.Options{}), newStation(t, roce.Options{MTU: 512}), newStation(t, roce.Options{})
		listeners := map[*station][]*verbs.Listener{
			first:  {first.listen(":4791"), first.listen("0.0.0.0:7001")},
			second: {second.listen(":7002"), second.listen("[::]:0")},
		}
		for server, all := range listeners {
			for _, ln := range all {
				for _, host := range []string{"", "127.0.0.7", "::1", "::ffff:127.0.0.1"} {
					client.reach(server, ln, host)
				}
				for other := range listeners {
					_, err := other.device.Listen(fmt.Sprint("127.0.0.1:", ln.Addr().Port()), verbs.ListenOptions{})
					rig.Is(t, err, verbs.ErrInUse)
				}
			}
		}
		first.reach(first, listeners[first][1], "localhost")
		client.reach(second, second.listen("127.0.0.1:7003"), "localhost")
		_, err := client.newQP().Connect(client.ctx, "127.0.0.2:7003", verbs.ConnOptions{})
		rig.Is(t, err, verbs.ErrRefused)
	})
}

func TestLinkLocalListener(t *testing.T) {
	ownNetwork(t, func() {
		rig.IP(t, "address add fe80::5/64 dev lo nodad")
		client, server := newStation(t, roce.Options{}), newStation(t, roce.Options{})
		for _, address := range []string{":0", "[fe80::5%lo]:0"} {
			for _, host := range []string{"fe80::5%lo", "fe80::5%1"} {
				client.reach(server, server.listen(address), host)
			}
		}
	})
}

func TestBadAddresses(t *testing.T) {
	ownNetwork(t, func() {
		anywhere, bound := newStation(t, roce.Options{}), newStation(t, roce.Options{Addr: loopback})
		for _, c := range []struct {
			*station
			address         string
			listen, connect error
		}{
			{anywhere, "127.0.0.1", verbs.ErrInvalid, verbs.ErrInvalid},
			{anywhere, "127.0.0.1:65536", verbs.ErrInvalid, verbs.ErrInvalid},
			{anywhere, "224.0.0.1:7001", verbs.ErrInvalid, verbs.ErrInvalid},
			{anywhere, "198.51.100.1:7001", verbs.ErrInvalid, syscall.ENETUNREACH},
			{anywhere, "198.51.100.1:4791", verbs.ErrInvalid, syscall.ENETUNREACH},
			{bound, "[::1]:7001", verbs.ErrInvalid, verbs.ErrInvalid},
			{bound, "127.0.0.2:7001", verbs.ErrInvalid, verbs.ErrRefused},
		} {
			_, listen := c.device.Listen(c.address, verbs.ListenOptions{})
			_, connect := c.newQP().Connect(c.ctx, c.address, verbs.ConnOptions{})
			if !errors.Is(listen, c.listen) || !errors.Is(connect, c.connect) {
				t.Errorf("%s gives %v, and %v", c.address, listen, connect)
			}
		}
	})
}

func TestTimeoutSaysWhy(t *testing.T) {
	s, mute := newStation(t, roce.Options{Addr: loopback}), listenUDP(t, "127.0.0.1")
	for address, want := range map[netip.AddrPort]string{addrOf(mute): "no listener answered", s.listen(":0").Addr(): "its program may be busy"} {
		rig.Eventually(t, want, func() bool {
			ctx, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
			defer cancel()
			_, err := s.newQP().Connect(ctx, address.String(), verbs.ConnOptions{})
			rig.Is(t, err, context.DeadlineExceeded)
			return strings.Contains(err.Error(), want)
		})
	}
}

// A caller is a Darter client that the test plays.
type caller struct {
	*station
	socket *net.UDPConn
	qp     *verbs.QP
	server netip.AddrPort
	reply  wire.Message
}

const callerID, callerQP, callerPSN = 77, 0x123, ib.NumberMask

// callerClass is DSCP 26, and has the bits for congestion set, which a listener mustn't copy.
const callerClass = 26<<2 | 3

var callerMark = wire.NewMark(5)

func (c *caller) seal(to netip.AddrPort, m wire.Message, qkey uint32) []byte {
	m.LocalID, m.RemoteID = callerID, c.reply.LocalID
	p, b := ib.Packet{Opcode: ib.DatagramSend, PKey: ib.DefaultPKey, DestQP: wire.QP, SourceQP: wire.QP, QKey: qkey}, make([]byte, 280)
	m.Put(p.Put(b, wire.Size))
	var route ib.Route
	route.Init(addrOf(c.socket), to)
	route.Seal(b, 0)
	return b
}

func (c *caller) write(to netip.AddrPort, b []byte) {
	_, err := c.socket.WriteToUDPAddrPort(b, to)
	rig.Check(c, err)
}

// hear returns the next message of a kind, or with none the next packet of the connection.
func (c *caller) hear(kind wire.Kind) (m wire.Message) {
	c.Helper()
	rig.Check(c, c.socket.SetReadDeadline(time.Now().Add(rig.Patience)))
	for b := make([]byte, 1<<16); ; {
		var p ib.Packet
		n, from, err := c.socket.ReadFromUDPAddrPort(b)
		rig.Check(c, err)
		rig.Check(c, p.Parse(b[:n-ib.CRCSize]))
		if c.server = from; kind == 0 && p.DestQP == callerQP || p.DestQP == wire.QP && m.Parse(p.Payload) == nil && m.Kind == kind {
			return m
		}
	}
}

// newCaller returns a caller that has its acceptance, and hasn't confirmed it. Its request follows bad ones.
func newCaller(t *testing.T, patience time.Duration) *caller {
	c := &caller{station: newStation(t, roce.Options{Addr: loopback}), socket: listenUDP(t, "127.0.0.1")}
	ln := kept(c.device.Listen(":0", verbs.ListenOptions{HandshakeTimeout: patience}))(t)
	request := wire.Message{
		Kind: wire.REQ, Service: wire.ConnectedPorts.At(ln.Addr().Port()), GUID: uint64(callerMark), QP: callerQP, PSN: callerPSN,
		Path: wire.Path{MTU: 3, TrafficClass: callerClass}, Private: make([]byte, wire.IPHeaderSize),
	}
	(&wire.IPHeader{Source: addrOf(c.socket), Dest: loopback}).Put(request.Private)
	good := c.seal(ln.Addr(), request, wire.QKey)
	for _, b := range [][]byte{nil, good[:276], append(good[:280:280], 0, 0, 0, 0), make([]byte, 280), c.seal(ln.Addr(), request, 1), good, good} {
		c.write(ln.Addr(), b)
	}
	c.qp = c.newQP()
	rig.Check(t, c.accept(ln, c.qp))
	c.reply = c.hear(wire.REP)
	return c
}

func TestBadRequestsAreCounted(t *testing.T) {
	counters, err := newCaller(t, 0).device.Counters()
	rig.Check(t, err)
	if got := [...]uint64{counters["dropped_malformed"], counters["dropped_bad_crc"], counters["dropped_misaddressed"]}; got != [...]uint64{3, 1, 1} {
		t.Errorf("got %v", counters)
	}
}

// A fabric is often lossless for one class only.
func TestListenerSendsInTheClientsClass(t *testing.T) {
	c := newCaller(t, 0)
	raw, err := c.socket.SyscallConn()
	rig.Check(t, err, raw.Control(func(fd uintptr) { rig.Check(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTOS, 1)) }))
	c.write(c.server, c.seal(c.server, wire.Message{Kind: wire.RTU}, wire.QKey))
	_, err = c.qp.PostSend([]verbs.SendRequest{{Op: verbs.OpSend}})
	rig.Check(t, err)
	for b, control := make([]byte, ib.MaxMTU), make([]byte, unix.CmsgSpace(1)); ; {
		_, _, _, _, err := c.socket.ReadMsgUDPAddrPort(b, control)
		if rig.Check(t, err); ib.DestQP(b) != callerQP {
			continue
		}
		if got, want := control[unix.CmsgLen(0)], byte(26<<2|sys.DefaultClass); got != want {
			t.Errorf("the class is %#x, want %#x", got, want)
		}
		return
	}
}

func TestClientThatNeverConfirms(t *testing.T) {
	silent, gone := newCaller(t, 100*time.Millisecond), newCaller(t, 0)
	rig.Check(t, gone.socket.Close())
	for c, want := range map[*caller]string{silent: "never confirmed", gone: "process has ended"} {
		if _, err := c.device.NextEvent(c.ctx); err != nil || !strings.Contains(fmt.Sprint(c.qp.Err()), want) {
			t.Errorf("got %v, %v; want %q", c.qp.Err(), err, want)
		}
	}
}

func TestDisconnectStandsInForTheLastACK(t *testing.T) {
	c := newCaller(t, 0)
	c.write(c.server, c.seal(c.server, wire.Message{Kind: wire.RTU}, wire.QKey))
	send := verbs.SendRequest{Op: verbs.OpSend, Inline: []byte("last")}
	_, err := c.qp.PostSend([]verbs.SendRequest{send, send})
	rig.Check(t, err)
	c.hear(0)
	parting := wire.Parting{Expected: (callerPSN + 1) & ib.NumberMask, Known: true}
	c.write(c.server, c.seal(c.server, wire.Message{Kind: wire.DREQ, QP: c.reply.QP, Private: parting.Append(nil, callerMark)}, wire.QKey))
	c.await(verbs.StatusSuccess)
	c.await(verbs.StatusFlushed)
	if got := wire.PartingIn(c.hear(wire.DREP).Private); got != (wire.Parting{Expected: c.reply.PSN, Known: true}) {
		t.Errorf("the DREP has %+v, want the PSN %d", got, c.reply.PSN)
	}
}

func TestDisconnectStandsInForTheLastNAK(t *testing.T) {
	c := newCaller(t, 0)
	c.write(c.server, c.seal(c.server, wire.Message{Kind: wire.RTU}, wire.QKey))
	write := verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("last")}
	_, err := c.qp.PostSend([]verbs.SendRequest{write, write})
	rig.Check(t, err)
	c.hear(0)
	parting := wire.Parting{Expected: (callerPSN + 1) & ib.NumberMask, Known: true, Refusal: ib.AccessError}
	c.write(c.server, c.seal(c.server, wire.Message{Kind: wire.DREQ, QP: c.reply.QP, Private: parting.Append(nil, callerMark)}, wire.QKey))
	c.await(verbs.StatusSuccess)
	c.await(verbs.StatusRemoteAccess)
}

func BenchmarkConnect(b *testing.B) {
	server, client := newStation(b, roce.Options{Addr: loopback}), newStation(b, roce.Options{Addr: loopback})
	ln, theirs, ours := server.listen(":0"), server.newQP(), client.newQP()
	for accepted := make(chan error); b.Loop(); {
		go func() { accepted <- server.accept(ln, theirs) }()
		_, err := ours.Connect(client.ctx, ln.Addr().String(), verbs.ConnOptions{})
		rig.Check(b, err)
		rig.Check(b, <-accepted, ours.Disconnect(client.ctx))
		for _, state := range []verbs.State{verbs.StateReset, verbs.StateInit} {
			rig.Check(b, ours.Modify(verbs.QPAttrs{State: state}, verbs.AttrState), theirs.Modify(verbs.QPAttrs{State: state}, verbs.AttrState))
		}
	}
}
