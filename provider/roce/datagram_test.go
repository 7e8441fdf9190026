//go:build linux

package roce_test

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

// A post is a datagram queue pair that is ready, on a device of its own.
type post struct {
	*rig.Host
	t     *testing.T
	ctx   context.Context
	cq    *verbs.CQ
	qp    *verbs.QP
	inbox *verbs.MR
	own   verbs.QPAddress
}

func newPost(t *testing.T, options roce.Options) *post {
	t.Helper()
	p := &post{Host: rig.NewHost(t, opener(options)), t: t, ctx: rig.Context(t)}
	p.inbox = p.Heap(verbs.GRHSize + ib.MaxMTU)
	var err error
	p.cq, err = p.Device.NewCQ(verbs.CQOptions{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, p.cq)
	p.qp, err = p.PD.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: p.cq})
	rig.Check(t, err)
	rig.CloseAtEnd(t, p.qp)
	p.own, err = p.qp.Address()
	rig.Check(t, err, p.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState),
		p.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
	p.offer()
	return p
}

func (p *post) offer() {
	_, err := p.qp.PostRecv([]verbs.RecvRequest{{Local: []verbs.Piece{p.inbox.Slice(0, len(p.inbox.Bytes()))}}})
	rig.Check(p.t, err)
}

func (p *post) send(path verbs.Path, qpn uint32, text string) *verbs.AH {
	p.t.Helper()
	ah, err := p.PD.NewAH(path)
	rig.Check(p.t, err)
	rig.CloseAtEnd(p.t, ah)
	_, err = p.qp.PostSend([]verbs.SendRequest{{
		Flags: verbs.Unsignalled, Inline: []byte(text), To: verbs.Destination{AH: ah, QPN: qpn, QKey: verbs.OwnQKey},
	}})
	rig.Check(p.t, err)
	return ah
}

// expect returns the way back to the sender of the next datagram.
func (p *post) expect(text string) (verbs.Path, uint32) {
	p.t.Helper()
	var one [1]verbs.Completion
	_, err := p.cq.Wait(p.ctx, one[:])
	if rig.Check(p.t, err, p.qp.Err()); string(p.inbox.Bytes()[verbs.GRHSize:one[0].Len]) != text {
		p.t.Fatalf("got the datagram %q, want %q", p.inbox.Bytes()[verbs.GRHSize:one[0].Len], text)
	}
	path, err := verbs.ReturnPath(one[0], p.inbox.Bytes())
	rig.Check(p.t, err)
	p.offer()
	return path, one[0].SourceQPN
}

// forge returns a datagram for p, as a socket would send it after change.
func (p *post) forge(from *net.UDPConn, text string, change func(*ib.Packet)) ([]byte, netip.AddrPort) {
	packet := ib.Packet{Opcode: ib.DatagramSend, PKey: ib.DefaultPKey, DestQP: p.own.QPN, SourceQP: peerQPN, QKey: p.qp.Query().QKey}
	change(&packet)
	b, to := make([]byte, packet.Opcode.Size(len(text))+ib.CRCSize), netip.AddrPortFrom(netip.AddrFrom16(p.own.GID).Unmap(), p.own.UDPPort)
	copy(packet.Put(b, len(text)), text)
	var route ib.Route
	route.Init(addrOf(from), to)
	route.Seal(b, 0)
	return b, to
}

func TestBadDatagramsAreCounted(t *testing.T) {
	p, socket := newPost(t, roce.Options{Addr: loopback}), listenUDP(t, "127.0.0.1")
	good, to := p.forge(socket, "good", func(*ib.Packet) {})
	changed := func(change func(*ib.Packet)) []byte {
		b, _ := p.forge(socket, "evil", change)
		return b
	}
	corrupt := slices.Clone(good)
	corrupt[len(corrupt)-ib.CRCSize-1] ^= 1
	for _, b := range [][]byte{
		nil, good[:ib.BaseSize], corrupt,
		changed(func(p *ib.Packet) { p.Opcode = ib.SendOnly }),
		changed(func(p *ib.Packet) { p.Opcode = ib.WriteOnly }),
		changed(func(p *ib.Packet) { p.Opcode = ib.DatagramSend + 2 }),
		changed(func(p *ib.Packet) { p.DestQP = verbs.MulticastQPN }),
		changed(func(p *ib.Packet) { p.PKey = 1 }),
		changed(func(p *ib.Packet) { p.QKey++ }),
		good,
	} {
		_, err := socket.WriteToUDPAddrPort(b, to)
		rig.Check(t, err)
	}
	p.expect("good")
	counters, err := p.Device.Counters()
	rig.Check(t, err)
	for name, want := range map[string]uint64{"dropped_malformed": 3, "dropped_bad_crc": 1, "dropped_misaddressed": 4, "dropped_wrong_key": 1} {
		if counters[name] != want {
			t.Errorf("%s is %d, want %d", name, counters[name], want)
		}
	}
}

func TestAnswersToOtherStacksGoToTheStandardPort(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		p := newPost(t, roce.Options{Addr: loopback})
		listen := func(port int) *net.UDPConn {
			socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 2), Port: port})
			rig.Check(t, err)
			rig.CloseAtEnd(t, socket)
			return socket
		}
		source, standard := listen(0xc123), listen(ib.Port)
		raw, err := standard.SyscallConn()
		rig.Check(t, err, raw.Control(func(fd uintptr) { rig.Check(t, unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_RECVTTL, 1)) }))
		_, err = source.WriteToUDPAddrPort(p.forge(source, "ping", func(*ib.Packet) {}))
		rig.Check(t, err)

		path, qpn := p.expect("ping")
		path.HopLimit = 7
		p.send(path, qpn, "pong")
		b, control := make([]byte, 256), make([]byte, 64)
		rig.Check(t, standard.SetReadDeadline(time.Now().Add(rig.Patience)))
		n, _, _, _, err := standard.ReadMsgUDP(b, control)
		rig.Check(t, err)
		var answer ib.Packet
		rig.Check(t, answer.Parse(b[:n-ib.CRCSize]))
		if hops := control[unix.CmsgLen(0)]; answer.DestQP != peerQPN || answer.SourceQP != p.own.QPN || string(answer.Payload) != "pong" || hops != 7 {
			t.Errorf("got the answer %+v with a hop limit of %d", answer, hops)
		}
	})
}

// The devices have all addresses, or one. The link that is made first is a decoy.
func TestGroupsAcrossALink(t *testing.T) {
	gid := func(text string) verbs.GID { return netip.MustParseAddr(text).As16() }
	groups := []string{"239.1.2.3", "ff0e::123", "ff02::123"}
	far := rig.Declare(t, "far", func(parent *rig.Pipe) {
		parent.Await()
		rig.IP(t, "link set lo up\nlink set far up\naddr add 10.1.0.2/24 dev far\naddr add fd01::2/64 dev far nodad\naddr add fe80::2/64 dev far nodad")
		rig.AwaitCarrier(t, "far")
		p := newPost(t, roce.Options{})
		if gids, err := p.Device.GIDs(); err != nil || gids[0] != gid("10.1.0.2") || !slices.Contains(gids, gid("fe80::2")) {
			t.Errorf("got the GIDs %x and the error %v", gids, err)
		}
		for _, group := range groups {
			rig.Check(t, p.qp.Attach(gid(group)))
		}
		parent.Signal()
		for _, group := range groups {
			path, qpn := p.expect(group)
			p.send(path, qpn, "heard")
			p.send(verbs.Path{GID: gid(group)}, verbs.MulticastQPN, "all")
			p.expect("all")
			parent.Signal()
		}
		rig.Tell(parent, p.own.QPN)
		p.expect("near")
	})
	rig.InOwnNetwork(t, func() {
		child := far.Start(rig.OwnNetwork)
		rig.IP(t, "link set lo up\nlink add decoy type veth peer name decoy2\nlink set decoy up\nlink set decoy2 up\n"+
			"link add near type veth peer name far netns "+strconv.Itoa(child.PID())+"\nlink set near up\n"+
			"addr add 10.1.0.1/24 dev near\naddr add fd01::1/64 dev near nodad\naddr add fe80::1/64 dev near nodad")
		child.Signal()
		child.Await()
		rig.AwaitCarrier(t, "near")
		for i, own := range []string{"10.1.0.1", "fd01::1", "fd01::1"} {
			p := newPost(t, roce.Options{Addr: netip.MustParseAddr(own)})
			rig.Check(t, p.qp.Attach(gid(groups[i])))
			p.offer()
			p.offer()
			if mtu := p.send(verbs.Path{GID: gid(groups[i])}, verbs.MulticastQPN, groups[i]).MTU(); mtu != 1024 {
				t.Errorf("the MTU is %d, want what fits Ethernet", mtu)
			}
			child.Await()
			rig.Eventually(t, "its own, the answer and the peer's have come", counting(t, p.cq, 3))
		}
		newPost(t, roce.Options{}).send(verbs.Path{GID: gid("fe80::2"), Source: gid("fe80::1")}, rig.Hear[uint32](child.Pipe), "near")
		child.Wait()
	})
}

// Only the first device has the standard port, and has it on every address.
func TestGroupOfDevicesOnOneAddress(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		group := verbs.Path{GID: netip.MustParseAddr("239.1.2.3").As16()}
		members := []*post{newPost(t, roce.Options{}), newPost(t, roce.Options{}), newPost(t, roce.Options{})}
		for _, p := range members {
			rig.Check(t, p.qp.Attach(group.GID))
		}
		for _, sender := range members {
			sender.send(group, verbs.MulticastQPN, "all")
			for _, p := range members {
				p.expect("all")
			}
			sender.send(members[0].own.Path(), members[0].own.QPN, "first")
			members[0].expect("first")
		}
	})
}

// counting returns a condition that holds once so many completions have been polled.
func counting(t *testing.T, cq *verbs.CQ, want int) func() bool {
	return func() bool {
		n, err := cq.Poll(make([]verbs.Completion, want))
		rig.Check(t, err)
		want -= n
		return want == 0
	}
}

func TestGroupsLeakNothing(t *testing.T) {
	rig.LeaksNothing(t, func() {
		t.Run("use", func(t *testing.T) {
			p := newPost(t, roce.Options{Addr: loopback})
			for i := range byte(4) {
				rig.Check(t, p.qp.Attach(netip.AddrFrom4([4]byte{239, 1, 2, i}).As16()))
			}
			rig.Is(t, p.qp.Attach(netip.MustParseAddr("ff0e::1").As16()), verbs.ErrInvalid)
		})
	})
}
