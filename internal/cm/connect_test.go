package cm

import (
	"errors"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

func TestTermsAreExchanged(t *testing.T) {
	p := newPair(t)
	client, server := p.client.newEnd(strings.Repeat("\x00", 56)), p.server.newEnd("ends in zero\x00")
	client.own.MaxReads, client.own.MaxPeerReads, server.own.MaxReads, server.own.MaxPeerReads = 16, 5, 9, 20
	client.dial()
	p.run(ms)
	server.next(p.listener).accept()
	p.run(time.Minute)
	p.take("REQ REP RTU")
	server.own.MaxReads = 5
	p.require(reflect.DeepEqual(server.Peer, client.own) && reflect.DeepEqual(client.Peer, server.own), "got %+v and %+v", server.Peer, client.Peer)
	p.require(client.accepted && server.confirmed && client.Darter() && server.Darter(), "got %+v and %+v", client, server)
	p.require(client.Endpoint() == p.server.addr && server.Endpoint() == p.client.addr, "packets go to %v and %v", client.Endpoint(), server.Endpoint())
	p.require(client.Local == server.Remote && server.Local == serviceAddr, "the server has %v and %v", server.Local, server.Remote)
}

func TestLimitsOfCalls(t *testing.T) {
	p := newPair(t)
	_, server := p.request()
	_, dial := p.client.Dial(p.now, nil, p.client.addr, serviceAddr, 1024, Terms{Private: make([]byte, 57)})
	_, resolve := p.client.Resolve(p.now, nil, p.client.addr, serviceAddr, make([]byte, 181))
	for _, err := range []error{
		dial, resolve, p.server.Accept(p.now, server.Conn, Terms{Private: make([]byte, 197)}), p.server.Reject(p.now, server.Conn, make([]byte, 149)),
	} {
		p.require(errors.Is(err, ErrPrivate), "too much private data gives %v", err)
	}
	for addr, want := range map[netip.Addr]error{serverAddr: ErrInUse, netip.IPv6Unspecified(): ErrInUse, serverAddr.Next(): nil} {
		err := p.server.Listen(&Listener[*end]{Addr: addr, Service: p.listener.Service})
		p.require(errors.Is(err, want), "listening at %v gives %v", addr, err)
	}

	p.client.limit, p.server.limit = 2, 1
	second := p.client.newEnd("").dial()
	_, err := p.client.Dial(p.now, nil, p.client.addr, serviceAddr, 1024, Terms{})
	p.run(time.Second)
	p.require(errors.Is(err, ErrFull) && second.Pending() && p.listener.Waiting() == 0, "full tables give %v, and take %d", err, p.listener.Waiting())
	server.close()
	p.run(2 * time.Second)
	p.require(p.listener.Waiting() == 1, "the client that was held back is lost")
}

func TestSilenceBacksOff(t *testing.T) {
	p := newPair(t)
	p.drop = func(*sent) bool { return true }
	client := p.client.newEnd("").dial()
	p.run(dialPatience - ms)
	last, want := time.Duration(0), firstRetry
	for _, s := range p.log[1:] {
		if gap := s.at - last; s.to.Port() == ib.Port {
			p.require(gap >= want*3/4 && gap <= want*5/4 && gap != want, "a pause of %v, want about %v", gap, want)
			last, want = s.at, min(2*want, lastRetry)
		}
	}
	p.require(want == lastRetry && p.log[2].to == serviceAddr && client.ending == nil, "got %v, %v, %v", want, p.log[2].to, client.ending)
	p.run(ms)
	client.wantEnded(Silent)
	p.wantEmpty()
}

func TestSlowProgramKeepsItsClient(t *testing.T) {
	p := newPair(t)
	client, server := p.request()
	p.run(500 * ms)
	p.take("REQ REQ REQ MRA MRA")
	p.run(5 * dialPatience)
	p.require(client.Pending() && client.ending == nil && p.listener.Waiting() == 0, "got %+v, and %d more requests", client.ending, p.listener.Waiting())
	server.accept()
	p.run(ms)
	p.require(server.confirmed, "no connection results")
}

func TestRejectionIsRepeated(t *testing.T) {
	p := newPair(t)
	client, server := p.request()
	p.lose(wire.REJ, 30) // for longer than one time-wait
	p.must(p.server.Reject(p.now, server.Conn, []byte("no\x00")))
	p.run(30 * time.Second)
	server.wantEnded(Closed)
	p.require(reflect.DeepEqual(client.ending, &Ending{Cause: Rejected, Reason: wire.ByProgram, Private: []byte("no\x00")}), "got %+v", client.ending)
	p.require(p.listener.Waiting() == 0, "the duplicate makes a request")
	p.wantEmpty()
}

func TestLostRTU(t *testing.T) {
	t.Run("the REP is repeated", func(t *testing.T) {
		p := newPair(t)
		_, server := p.request()
		p.lose(wire.RTU, 2)
		server.accept()
		p.run(time.Minute)
		p.take("REQ REP RTU REP RTU REP RTU")
		p.require(server.confirmed && server.ending == nil, "got %+v", server)
	})
	t.Run("a packet stands for it", func(t *testing.T) {
		p := newPair(t)
		_, server := p.request()
		p.lose(wire.RTU, 1)
		p.server.Heard(server.accept().Conn)
		p.run(time.Minute)
		p.take("REQ REP RTU")
		p.require(server.confirmed && server.ending == nil, "got %+v", server)
	})
	t.Run("a stray packet doesn't lose the REP", func(t *testing.T) {
		p := newPair(t)
		client, server := p.request()
		p.lose(wire.REP, 1)
		p.server.Heard(server.accept().Conn)
		p.run(time.Second)
		p.require(client.accepted, "the client waits")
	})
	for name, cause := range map[string]Cause{"the client is gone": Gone, "the client is silent": Silent} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			_, server := p.request()
			delete(p.sockets, p.client.addr)
			p.nodes, p.noICMP = []*node{p.server}, cause == Silent
			server.accept()
			p.run(patience)
			server.wantEnded(cause)
			p.wantEmpty()
		})
	}
}

func TestCancel(t *testing.T) {
	p := newPair(t)
	queued := p.client.newEnd("").dial()
	p.run(ms)
	queued.close()
	p.run(ms)
	queued.wantEnded(Closed)
	p.require(p.listener.Waiting() == 0, "the request stays in the backlog")

	client, server := p.request()
	client.close()
	p.run(ms)
	server.wantEnded(Rejected)
	p.require(errors.Is(p.server.Accept(p.now, server.Conn, server.own), ErrEnded), "the request can be accepted")

	client, server = p.request()
	p.lose(wire.REJ, 1)
	client.close()
	server.accept()
	p.run(ms)
	server.wantEnded(Rejected)
	p.take("REQ REJ REQ REJ REQ REJ REP REJ")
	p.wantEmpty()
}

func TestMTUIsLowered(t *testing.T) {
	p := newPair(t)
	p.server.mtu = 600
	client, server := p.request()
	server.accept()
	p.run(ms)
	log := p.take("REQ REJ REQ REP RTU")
	p.require(client.MTU == 512 && server.MTU == 512 && log[0].LocalID != log[2].LocalID, "the MTUs are %d and %d", client.MTU, server.MTU)

	p.client.mtu = 256
	client, server = p.connect()
	p.require(client.MTU == 256 && server.MTU == 256, "the MTUs are %d and %d", client.MTU, server.MTU)
}

func TestStaleConnections(t *testing.T) {
	p := newPair(t)
	oldClient, oldServer := p.connect()
	p.drop = func(s *sent) bool { return s.Kind == wire.DREQ && s.from == p.client.addr }
	oldClient.close()
	p.client.lastQP--
	client, server := p.request()
	oldServer.wantEnded(Stale)
	server.accept()
	p.run(ms)

	// A request that was sent earlier, and comes late, mustn't do the same.
	late := p.take("DREQ REQ DREQ DREP REP RTU")[1].Message
	late.LocalID, late.Transaction = late.LocalID+1, late.Transaction-2<<doorShift
	p.inject(p.client.addr, p.server, late)
	p.require(server.ending == nil && p.listener.Waiting() == 0, "the connection ends with %+v", server.ending)

	p.drop = func(s *sent) bool { return s.Kind == wire.DREQ }
	server.close()
	p.server.lastQP--
	next, server := p.request()
	server.accept()
	p.run(ms)
	client.wantEnded(Stale)
	p.require(next.accepted && server.confirmed, "the new connection fails")
}

func TestFullBacklogLosesNobody(t *testing.T) {
	p := newPair(t)
	var clients []*end
	for range 200 {
		clients = append(clients, p.client.newEnd("").dial())
	}
	p.run(2 * dialPatience)
	p.require(p.listener.Waiting() == p.listener.Backlog && len(p.server.byID) == p.listener.Backlog, "%d are held", len(p.server.byID))
	for range 2000 {
		for p.run(ms); p.listener.Waiting() > 0; {
			p.server.newEnd("").next(p.listener).accept()
		}
	}
	for i, client := range clients {
		p.require(client.accepted && client.ending == nil, "client %d: %+v", i, client.ending)
	}
}

func TestUnlistenRefusesTheBacklog(t *testing.T) {
	p := newPair(t)
	client, server := p.request()
	queued := p.client.newEnd("").dial()
	p.run(100 * ms)
	p.server.Unlisten(p.now, p.listener)
	server.accept()
	p.run(ms)
	queued.wantEnded(Refused)
	p.require(client.accepted, "a request that Next had returned is lost")
}

func TestOnlyThePeerCounts(t *testing.T) {
	p := newPair(t)
	stranger := netip.AddrPortFrom(serverAddr.Next(), ib.Port)
	client, server := p.request()
	for _, kind := range []wire.Kind{wire.REP, wire.REJ, wire.MRA, wire.DREQ} {
		p.inject(stranger, p.client, wire.Message{Kind: kind, RemoteID: client.id, QP: client.own.QP, Reason: wire.ByProgram})
	}
	p.require(!client.accepted && !client.Pending() && client.ending == nil, "got %+v", client)
	server.accept()
	p.run(ms)
	for _, from := range []netip.AddrPort{stranger, netip.AddrPortFrom(clientAddr, 40001)} {
		for _, kind := range []wire.Kind{wire.REJ, wire.DREQ} {
			p.inject(from, p.server, wire.Message{
				Kind: kind, LocalID: client.id, RemoteID: server.id, QP: server.own.QP, Reason: wire.GaveUp, Info: p.client.mark.Append(nil),
			})
		}
	}
	p.inject(p.client.addr, p.server, wire.Message{Kind: wire.DREQ, LocalID: client.id, RemoteID: server.id, QP: server.own.QP + 1})
	p.require(server.parting == nil && server.ending == nil, "got %+v", server)
}

func TestResolve(t *testing.T) {
	for _, port := range []uint16{ib.Port, 40001} {
		n := newNetwork(t, 1)
		asker, host := n.node(clientAddr, 40000), n.node(serverAddr, port)
		nobody := asker.newEnd("").resolve()
		n.run(ms)
		nobody.wantEnded(Refused)

		l := host.listen(wire.DatagramPorts, 1)
		client, declined := asker.newEnd("who\x00").resolve(), asker.newEnd("").resolve()
		n.run(2 * dialPatience)
		server := host.newEnd("me\x00").next(l)
		server.own.QKey = 0x01234567
		n.lose(wire.SIDRREP, 1)
		server.accept().wantEnded(Resolved)
		n.run(2 * time.Second)
		client.wantEnded(Resolved)
		n.require(string(server.Peer.Private) == "who\x00" && client.Endpoint() == host.addr &&
			reflect.DeepEqual(client.Peer, Terms{QP: server.own.QP, QKey: 0x01234567, Private: []byte("me\x00")}), "got %+v and %+v", server.Peer, client.Peer)

		n.must(host.Reject(n.now, host.newEnd("").next(l).Conn, []byte("no")))
		n.run(ms)
		declined.wantEnded(Rejected)
		n.require(string(declined.ending.Private) == "no", "got %q", declined.ending.Private)
		n.wantEmpty()
	}
}
