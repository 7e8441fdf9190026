package cm

import (
	"testing"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
)

func TestDisconnect(t *testing.T) {
	for name, c := range map[string]struct {
		lost  wire.Kind
		kinds string
	}{
		"plainly":          {0, "DREQ DREP"},
		"the DREQ is lost": {wire.DREQ, "DREQ DREQ DREP"},
		"the DREP is lost": {wire.DREP, "DREQ DREP DREQ DREP"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, byServer := range []bool{false, true} {
				p := newPair(t)
				first, second := p.connect()
				if byServer {
					first, second = second, first
				}
				p.lose(c.lost, 1)
				first.close()
				p.run(time.Second)
				p.take(c.kinds)
				first.wantEnded(Closed)
				second.wantEnded(Closed)
				p.require(*second.parting == first.farewell() && first.ending.Parting == second.farewell(), "got %+v and %+v", second.parting, first.ending)
				p.wantEmpty()
			}
		})
	}
}

func TestDisconnectsCross(t *testing.T) {
	p := newPair(t)
	client, server := p.connect()
	client.close()
	server.close()
	p.run(time.Second)
	p.take("DREQ DREQ DREP DREP")
	p.require(client.ending.Parting == server.farewell() && server.ending.Parting == client.farewell(), "got %+v and %+v", client.ending, server.ending)
	p.wantEmpty()
}

func TestDisconnectFromWhoHasForgotten(t *testing.T) {
	p := newPair(t)
	client, server := p.connect()
	p.drop = func(*sent) bool { return true }
	client.close()
	p.run(patience)
	client.wantEnded(Silent)
	p.drop, p.log = nil, nil
	server.close()
	p.run(ms)
	p.take("DREQ DREP")
	p.require(server.ending.Cause == Closed && !server.ending.Parting.Known, "got %+v", server.ending)
	p.wantEmpty()
}

func TestDisconnectOvertakesREP(t *testing.T) {
	p := newPair(t)
	client, server := p.request()
	p.lose(wire.REP, 1)
	server.accept().close()
	p.run(ms)
	client.wantEnded(HungUp)
	server.wantEnded(Closed)
	p.wantEmpty()
}

func TestTimeWait(t *testing.T) {
	p := newPair(t)
	client, server := p.request()
	request := p.take("REQ")[0].Message
	server.accept()
	p.run(ms)
	client.close()
	p.run(timeWait - time.Second)
	p.inject(p.client.addr, p.server, request)
	p.require(p.take("REP RTU DREQ DREP REJ")[4].Reason == wire.Stale && p.listener.Waiting() == 0, "a late duplicate makes a request")

	for range maxLingering + 10 {
		p.client.newEnd("").dial()
		p.run(2 * latency)
		p.server.newEnd("").next(p.listener).close()
	}
	p.require(len(p.server.byID) == maxLingering, "%d are remembered", len(p.server.byID))
	p.wantEmpty()
}
