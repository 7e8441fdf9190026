package roce

import (
	"context"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A manager makes connections by address. It has from the rest of the package: device.needPort and routeTo;
// a checker to open packets, and an outbox to send them; qp.establish, with terms whose record it
// implements; and conn.hangUp. The last two wait for a link, so no lock that a record takes may be held.
type manager struct{ device *device }

func newManager(d *device) *manager { return &manager{d} }

// take gets an unchecked packet for queue pair 1. The caller owns the port's link and maybe another, so it
// mustn't be blocked, and keeps its arguments.
func (m *manager) take(*origin, []byte) { m.device.counters.misaddressed.Add(1) }

// takeFault likewise gets the network's report on such a packet.
func (*manager) takeFault(*sys.UDPFault) {}

// close is called before the device's tasks are ended, and the port is closed.
func (*manager) close() error { return nil }

func (*device) Listen(string, verbs.ListenOptions) (driver.Listener, error) {
	return nil, verbs.ErrUnsupported
}

func (*qp) Connect(context.Context, string, verbs.ConnOptions) (verbs.ConnInfo, error) {
	return verbs.ConnInfo{}, verbs.ErrUnsupported
}
