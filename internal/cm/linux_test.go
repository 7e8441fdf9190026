package cm

import (
	"bytes"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/capture"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A linux is a peer that the test plays, with the messages of a capture.
type linux struct {
	*network
	darter   *node
	addr     netip.Addr
	messages map[wire.Kind]wire.Message
}

func newLinux(t testing.TB, name string, addr, darter netip.Addr) *linux {
	n := newNetwork(t, 1)
	n.noICMP = true
	l := &linux{n, n.node(darter, ib.Port), addr, map[wire.Kind]wire.Message{}}
	pcap, err := os.ReadFile("../wire/testdata/rxe-" + name + ".pcap")
	n.must(err)
	datagrams, err := capture.Datagrams(pcap)
	n.must(err)
	for _, d := range datagrams {
		var p ib.Packet
		var m wire.Message
		if p.Parse(d.Payload[:len(d.Payload)-ib.CRCSize]) == nil && m.Parse(p.Payload) == nil {
			l.messages[m.Kind] = m
		}
	}
	return l
}

// say sends a message, each from another port.
func (l *linux) say(m wire.Message) {
	l.inject(netip.AddrPortFrom(l.addr, uint16(0xc000+l.random.IntN(0x4000))), l.darter, m)
}

// hear returns Darter's only message, which must have nothing of Darter's own but a GUID.
func (l *linux) hear(kind string) *sent {
	l.Helper()
	s := l.take(kind)[0]
	l.require(s.to == netip.AddrPortFrom(l.addr, ib.Port), "%v goes to %v", s.Kind, s.to)
	l.require(!wire.MarkIn(s.Private).Valid() && (s.Reason == wire.GaveUp || !wire.MarkIn(s.Info).Valid()), "%v has a mark", s.Kind)
	return s
}

func (l *linux) reject(s *sent, reason wire.Reason, info ...byte) {
	l.say(wire.Message{Kind: wire.REJ, Transaction: s.Transaction, RemoteID: s.LocalID, Reason: reason, Info: info})
}

func TestLinuxDials(t *testing.T) {
	l := newLinux(t, "rping", clientAddr, serverAddr)
	request := l.messages[wire.REQ]
	l.say(request)
	s := l.hear("REJ")
	l.require(s.Reason == wire.UnknownService && s.RemoteID == request.LocalID && s.Transaction == request.Transaction, "got %+v", s)

	listener := l.darter.listen(wire.ConnectedPorts, 1)
	l.say(request)
	l.say(request)
	l.require(l.hear("MRA").Delay == thinking, "the request is held back")
	other := request
	other.LocalID, other.QP = 1, 1
	l.say(other)
	l.require(l.hear("MRA").Delay == heldBackForeign, "the backlog isn't full")

	server := l.darter.newEnd("").next(listener).accept()
	l.require(!server.Darter() && len(server.Peer.Private) == 56 && server.MTU == 1024 && server.Remote.Port() == 0xbc59, "got %+v", server.Conn)
	s = l.hear("REP")
	l.require(s.InitiatorDepth == 1 && s.ResponderResources == 1 && s.PSN == server.own.PSN && s.Transaction == request.Transaction, "got %+v", s)

	l.say(wire.Message{Kind: wire.MRA, Subject: wire.AboutREP, LocalID: request.LocalID, RemoteID: s.LocalID, Delay: 24})
	l.run(5 * patience)
	l.say(wire.Message{Kind: wire.RTU, LocalID: request.LocalID, RemoteID: s.LocalID})
	l.require(server.confirmed && server.ending == nil, "the MRA wasn't honoured: %+v", server.ending)
	l.log = nil

	// What looks like a parting is the program's own.
	farewell := wire.Message{Kind: wire.DREQ, Transaction: 9, LocalID: request.LocalID, RemoteID: s.LocalID, QP: s.QP}
	farewell.Private = wire.Parting{Known: true}.Append(nil, l.darter.mark)
	for range 2 {
		l.say(farewell)
		l.require(l.hear("DREP").Transaction == 9 && !server.parting.Known, "got %+v", server.parting)
	}
	l.wantEmpty()
	l.say(l.messages[wire.DREQ])
	l.hear("DREP")
}

func TestLinuxIsTurnedDown(t *testing.T) {
	l := newLinux(t, "rping", clientAddr, serverAddr)
	listener := l.darter.listen(wire.ConnectedPorts, 2)
	for reason, change := range map[wire.Reason]func(*wire.Message){
		wire.InvalidTransport: func(m *wire.Message) { m.Transport = 1 },
		wire.InvalidMTU:       func(m *wire.Message) { m.Path.MTU = 6 },
		wire.Unsupported:      func(m *wire.Message) { m.Private = nil },
		wire.UnknownService:   func(m *wire.Message) { m.Service = wire.DatagramPorts.At(service) },
	} {
		request := l.messages[wire.REQ]
		change(&request)
		l.say(request)
		l.require(l.hear("REJ").Reason == reason, "no REJ for %v", reason)
	}

	request := l.messages[wire.REQ]
	l.say(request)
	l.say(wire.Message{Kind: wire.REJ, Subject: wire.AboutNothing, Reason: wire.GaveUp, LocalID: request.LocalID, Info: wire.Mark(request.GUID).Append(nil)})
	l.require(listener.Waiting() == 0, "the request stays after the client has given up")

	request.LocalID++
	l.say(request)
	server := l.darter.newEnd("").next(listener).accept()
	l.say(wire.Message{Kind: wire.RTU, LocalID: request.LocalID, RemoteID: l.hear("REP").LocalID})
	request.LocalID++
	l.say(request)
	server.wantEnded(Stale)
	l.require(l.take("DREQ REJ")[1].Reason == wire.Stale, "the new request isn't rejected as stale")
	l.wantEmpty()
}

func TestLinuxListens(t *testing.T) {
	l := newLinux(t, "rping", serverAddr, clientAddr)
	client := l.darter.newEnd("").dial()
	l.reject(l.hear("REQ"), wire.InvalidMTU)
	l.require(client.MTU == 2048, "with no hint the MTU becomes %d", client.MTU)
	l.reject(l.hear("REQ"), wire.InvalidMTU, byte(wire.MTUFor(512))<<4)
	first := l.hear("REQ")
	l.reject(first, wire.Stale)
	s := l.hear("REQ")
	l.reject(first, wire.ByProgram)
	l.require(s.Path.MTU.Bytes() == 512 && s.Path.Local == clientAddr && s.Service == l.messages[wire.REQ].Service, "got %+v", s)

	l.say(wire.Message{Kind: wire.MRA, Transaction: s.Transaction, RemoteID: s.LocalID, Delay: 24})
	l.run(700 * ms)
	l.take("")
	l.run(dialPatience + time.Minute)
	l.log = nil
	reply := l.messages[wire.REP]
	reply.RemoteID = s.LocalID
	for range 2 {
		l.say(reply)
		l.require(l.hear("RTU").RemoteID == reply.LocalID, "the RTU is for another connection")
	}
	l.require(!client.Darter() && len(client.Peer.Private) == 196 && client.Peer.PSN == 0xb0f21a && client.Endpoint().Port() == ib.Port, "got %+v", client.Conn)
	client.close()
	l.require(l.hear("DREQ").QP == reply.QP, "the DREQ is for another queue pair")
	l.say(wire.Message{Kind: wire.DREP, LocalID: reply.LocalID, RemoteID: s.LocalID})
	client.wantEnded(Closed)

	client = l.darter.newEnd("abc").dial()
	s = l.hear("REQ")
	client.close()
	l.require(bytes.Equal(l.hear("REJ").Info, wire.Mark(s.GUID).Append(nil)), "the REJ doesn't name the request")

	client = l.darter.newEnd("").dial()
	l.reject(l.hear("REQ"), wire.ByProgram)
	l.require(len(client.ending.Private) == 148, "got %+v", client.ending)

	client = l.darter.newEnd("").dial()
	for range maxRestarts + 1 {
		l.reject(l.hear("REQ"), wire.Stale)
	}
	client.wantEnded(Rejected)

	// A firewall guards the service's port.
	client = l.darter.newEnd("").dial()
	l.reject(l.hear("REQ"), wire.UnknownService)
	l.run(400 * ms)
	client.wantEnded(Refused)
	l.wantEmpty()
}

func TestLinuxResolves(t *testing.T) {
	l := newLinux(t, "udaddy-sidr", clientAddr, serverAddr)
	request, want := l.messages[wire.SIDRREQ], l.messages[wire.SIDRREP]
	l.say(request)
	l.require(l.hear("SIDR_REP").Status == wire.NoSuchService, "a service is found")
	listener := l.darter.listen(wire.DatagramPorts, 1)
	l.say(request)
	l.say(request)
	server := l.darter.newEnd("").next(listener)
	server.own.QP, server.own.QKey = want.QP, want.QKey
	server.accept()
	got, mad := make([]byte, wire.Size), make([]byte, wire.Size)
	l.hear("SIDR_REP").Put(got)
	want.Put(mad)
	l.require(bytes.Equal(got, mad) && len(server.Peer.Private) == 180, "\n got %x\nwant %x", got, mad)

	l = newLinux(t, "udaddy-sidr", serverAddr, clientAddr)
	client := l.darter.newEnd("").resolve()
	s := l.hear("SIDR_REQ")
	want.LocalID, want.Transaction = s.LocalID, s.Transaction
	l.say(want)
	client.wantEnded(Resolved)
	l.require(s.Service == request.Service && client.Peer.QP == want.QP && len(client.Peer.Private) == 136 && !client.Darter(), "got %+v", client.Conn)
}
