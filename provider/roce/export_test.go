//go:build linux

package roce

import (
	"net/netip"

	"github.com/darter-rdma/darter/internal/cm"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// ReportFault stands in for an ICMP error, which only root could forge. The device's port must be open.
func ReportFault(to *verbs.Device, fault sys.UDPFault) {
	p, _ := driver.Unwrap(to).(*device).needPort()
	p.office.Link.Lock()
	defer p.office.Link.Release()
	if p.takeFault(nil, &fault); p.office.Listed() {
		p.office.Signal(true)
	}
}

// DivertStandardPort has a new device's manager send to a socket of the test's what is meant for the
// standard port, which may be another process's.
func DivertStandardPort(of *verbs.Device, to netip.AddrPort) {
	m := driver.Unwrap(of).(*device).manager
	m.mu.Lock()
	defer m.mu.Unlock()
	m.machine = cm.New[*session](diversion{m, to}, [32]byte{})
}

type diversion struct {
	*manager
	to netip.AddrPort
}

func (d diversion) Send(from netip.Addr, to netip.AddrPort, mad []byte) {
	if !to.Addr().IsLoopback() {
		panic("a message has steered the manager to " + to.String())
	}
	if to.Port() == ib.Port {
		to = d.to
	}
	d.manager.Send(from, to, mad)
}
