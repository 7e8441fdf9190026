package cm

import (
	"net/netip"
	"testing"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

func TestListenerOnAnotherPort(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*network)
		within  time.Duration
		kinds   string
	}{
		"nobody has the standard one": {func(*network) {}, ms, "REQ REQ REP RTU"},
		"another process has it":      {func(n *network) { n.node(serverAddr, ib.Port) }, ms, "REQ REJ REQ REP RTU"},
		"it is silent":                {func(n *network) { n.noICMP = true }, 26 * ms, "REQ REQ REQ REP RTU"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1)
			c.prepare(n)
			host := n.node(serverAddr, 40001)
			l, client := host.listen(wire.ConnectedPorts, 1), n.node(clientAddr, 40000).newEnd("").dial()
			n.run(c.within)
			host.newEnd("").next(l).accept()
			n.run(time.Second)
			n.take(c.kinds)
			n.require(client.Endpoint() == host.addr, "packets go to %v", client.Endpoint())
		})
	}
}

func TestRefusal(t *testing.T) {
	n := newNetwork(t, 1)
	d := n.node(clientAddr, 40000)
	client := d.newEnd("").dial()
	n.run(ms)
	client.wantEnded(Refused)

	// The host has used up its ICMP errors.
	n.noICMP, client = true, d.newEnd("").dial()
	n.run(400 * ms)
	client.wantEnded(Refused)

	// Later, silence may be a listener that is stopped, beside a process that has the standard port.
	n.run(refusalMemory)
	n.node(serverAddr, ib.Port)
	client = d.newEnd("").dial()
	n.run(dialPatience)
	client.wantEnded(Silent)

	client = d.newEnd("").dial()
	d.Unreachable(n.now, netip.AddrPortFrom(serverAddr, ib.Port), false)
	d.Unreachable(n.now, serviceAddr, false)
	client.wantEnded(Blocked)
	n.wantEmpty()
}
