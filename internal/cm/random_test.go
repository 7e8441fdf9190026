package cm

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A client's private data is its number, which decides its fate.
const (
	staysConnected = iota
	isRejected
	givesUp
	leavesSoon
	isLeftSoon
	fates
)

func TestBadNetworks(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { playCrowd(newNetwork(t, seed)) })
	}
}

func playCrowd(n *network) {
	n.loss, n.duplication, n.jitter = 0.2*n.random.Float64(), 0.3*n.random.Float64(), n.upTo(100*ms)
	asker, host := n.node(clientAddr, 40000), n.node(serverAddr, ib.Port)
	if n.random.IntN(2) == 0 {
		host = n.node(serverAddr, 40001)
	}
	host.mtu = ib.MinMTU << n.random.IntN(5)
	l := host.listen(wire.ConnectedPorts, 1+n.random.IntN(8))

	var clients, servers [6 * fates]*end
	l.Notify = func() {
		n.after(n.upTo(200*ms), func() {
			if l.Waiting() == 0 {
				return
			}
			server := host.newEnd("").next(l)
			i, err := strconv.Atoi(string(server.Peer.Private))
			n.must(err)
			n.require(servers[i] == nil, "client %d makes two requests", i)
			if servers[i], server.own.Private = server, server.Peer.Private; i%fates == isRejected {
				n.must(host.Reject(n.now, server.Conn, server.own.Private))
			} else if server.accept(); i%fates == isLeftSoon {
				n.after(n.upTo(100*ms), server.close)
			}
		})
	}
	for i := range clients {
		clients[i] = asker.newEnd(strconv.Itoa(i))
		n.after(n.upTo(100*ms), func() {
			if clients[i].dial(); i%fates == givesUp {
				n.after(n.upTo(100*ms), clients[i].close)
			} else if i%fates == leavesSoon {
				n.after(n.upTo(time.Second), clients[i].close)
			}
		})
	}
	n.run(2 * time.Minute)

	for i, client := range clients {
		switch server := servers[i]; i % fates {
		case staysConnected:
			n.require(client.accepted && server.confirmed && client.ending == nil && server.ending == nil, "client %d isn't connected", i)
			n.require(client.Peer.QP == server.own.QP && server.Peer.PSN == client.own.PSN && string(client.Peer.Private) == strconv.Itoa(i) &&
				client.MTU == host.mtu && server.MTU == host.mtu, "client %d has %+v, its server %+v", i, client.Conn, server.Conn)
			n.after(n.upTo(50*ms), client.close)
			n.after(n.upTo(50*ms), server.close)
		case isRejected:
			client.wantEnded(Rejected)
			n.require(string(client.ending.Private) == strconv.Itoa(i), "client %d gets %q", i, client.ending.Private)
		}
	}
	n.run(patience + time.Second)
	for i, client := range clients {
		server := servers[i]
		n.require(client.ending != nil && (server == nil || server.ending != nil), "connection %d is half open", i)
		if client.parting != nil {
			n.require(*client.parting == server.farewell(), "client %d is told %+v", i, client.parting)
		}
	}
	n.wantEmpty()
}

// FuzzManager plays a script of calls, pauses and messages with one changed byte, after which all must end.
func FuzzManager(f *testing.F) {
	f.Add([]byte{0, 0, 0, 6, 1, 0, 2, 0, 0, 6, 1, 0, 4, 0, 0, 7, 27, 1, 6, 200, 0})
	f.Add([]byte{1, 0, 0, 0, 0, 0, 6, 30, 0, 2, 1, 0, 3, 0, 0, 15, 17, 2, 23, 17, 7, 5, 0, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		p := newPair(t)
		listeners, ends := []*Listener[*end]{p.listener, p.server.listen(wire.DatagramPorts, 2)}, []*end(nil)
		for script = script[:min(len(script), 300)]; len(script) >= 3; script = script[3:] {
			op, x, y := int(script[0]), int(script[1]), script[2]
			switch l := listeners[x%2]; {
			case op%8 == 0:
				p.client.lastQP -= uint32(x % 2)
				ends = append(ends, p.client.newEnd("abc").dial())
			case op%8 == 1:
				ends = append(ends, p.client.newEnd("abc").resolve())
			case op%8 == 2 && l.Waiting() > 0:
				ends = append(ends, p.server.newEnd("de").next(l).accept())
			case op%8 == 3 && l.Waiting() > 0:
				ends = append(ends, p.server.newEnd("").next(l))
			case op%8 == 4 && len(ends) > 0:
				ends[x%len(ends)].close()
			case op%8 == 5:
				p.loss = float64(x) / 255
			case op%8 == 6:
				p.run(time.Duration(x) * ms << (y % 4))
			case op%8 == 7 && len(p.log) > 0:
				s, mad := p.log[max(len(p.log)-1-op/8, 0)], make([]byte, wire.Size)
				s.Put(mad)
				if mad[x] ^= y; p.sockets[s.to] != nil {
					_ = p.sockets[s.to].Receive(p.now, s.from, s.to.Addr(), mad)
				}
			}
			p.require(listeners[0].Waiting() <= 4 && listeners[1].Waiting() <= 2, "a backlog overflows")
		}
		for _, l := range listeners {
			p.server.Unlisten(p.now, l)
		}
		for _, e := range ends {
			e.close()
		}
		p.run(patience)
		for _, e := range ends {
			p.require(e.ending != nil, "%+v hasn't ended", e.Conn)
		}
		p.wantEmpty()
	})
}
