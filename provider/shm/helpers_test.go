//go:build linux

package shm

import (
	"os"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A host is an open device, with its insides.
type host struct {
	*rig.Host
	device *device
}

// newHost catches the device on its way into its handle, so no test that uses it
// can be parallel.
func newHost(t testing.TB, options Options) (h host) {
	t.Helper()
	wrap := driver.Wrap
	defer func() { driver.Wrap = wrap }()
	driver.Wrap = func(d driver.Device) *verbs.Device {
		h.device = d.(*device)
		return wrap(d)
	}
	h.Host = rig.NewHost(t, func() (*verbs.Device, error) { return Open(options) })
	return h
}

// An end is a connected queue pair, with its insides.
type end struct {
	*rig.End
	conn *conn
}

func (h host) inside(e *rig.End) end {
	qp := h.device.QP(e.QP.Number())
	qp.Link.Lock()
	defer qp.Link.Unlock()
	return end{e, qp.Conn().(*conn)}
}

// join connects two hosts of this process.
func join(a, b host) (end, end) {
	client, server := a.NewEnd(), b.NewEnd()
	client.Join(server, b.ListenLocally())
	return a.inside(client), b.inside(server)
}

// acceptParent and connectChild connect two processes.
func (h host) acceptParent(parent *rig.Pipe) end {
	ln := h.ListenLocally()
	rig.Tell(parent, ln.Addr().String())
	return h.inside(h.NewEnd().Accept(ln))
}

func (h host) connectChild(child *rig.Process) end {
	return h.inside(h.NewEnd().Connect(rig.Hear[string](child.Pipe)))
}

// paused runs f, during which the end does nothing and its conn is f's.
func (e end) paused(f func()) {
	e.conn.qp.Link.Lock()
	defer e.conn.qp.Link.Release()
	f()
}

// needProcessReads skips the test, or under CI fails it, unless e can read its peer.
func needProcessReads(t *testing.T, e end) {
	t.Helper()
	const lack = "this host lacks process_vm_readv between these processes"
	if e.conn.process == nil && os.Getenv("CI") == "true" {
		t.Fatal(lack)
	} else if e.conn.process == nil {
		t.Skip(lack)
	}
}
