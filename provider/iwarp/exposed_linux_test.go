package iwarp

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/mpa"
	"github.com/darter-rdma/darter/verbs"
)

// An exposed end lets a test see and drive its conn. It runs on a pair of Unix
// sockets, where what one side has written is at once there for the other.
type exposed struct {
	*end
	p    *peer
	conn *conn
}

// newExposed takes the type of the sockets.
func newExposed(t *testing.T, socketType int, crc bool) *exposed {
	t.Helper()
	return newExposedOn(t, socketType, terms{initiator: true, crc: crc}, staging{})
}

// newExposedOn takes the outcome of a handshake too, but for the number of reads.
func newExposedOn(t *testing.T, socketType int, agreed terms, asked staging) *exposed {
	t.Helper()
	d := new(device)
	var base *soft.QP
	var err error
	d.Device, err = soft.NewDevice(soft.Config{
		Name:         "iwarp",
		Capabilities: verbs.Capabilities{Atomics: true, WriteImmediate: true, Windows: true, Patterns: true},
		Tuning:       progress.Tuning{HotLinks: 1, PollsPerClock: 1, PollsPerDispatch: 1},
		WrapQP:       func(made *soft.QP) driver.QP { base = made; return &qp{QP: made, device: d} },
	})
	rig.Check(t, err)
	x := &exposed{end: endOn(t, driver.Wrap(d))}

	fds, err := unix.Socketpair(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC, 0)
	rig.Check(t, err)
	x.p = newPeer(t, unixConn(t, fds[0]))
	x.p.crc = agreed.crc
	socket, err := sys.TakeSocket(unixConn(t, fds[1]))
	rig.Check(t, err)
	const reads = 4
	agreed.reads, agreed.peerReads = reads, reads
	x.conn = newConn(base, socket, agreed, asked, mpa.MaxULPDU)
	rig.Check(t, base.Establish(x.conn, socket, reads))
	return x
}

func unixConn(t *testing.T, fd int) *net.UnixConn {
	t.Helper()
	file := os.NewFile(uintptr(fd), "socket")
	conn, err := net.FileConn(file)
	rig.Check(t, err)
	rig.Check(t, file.Close())
	return conn.(*net.UnixConn)
}

// inspect calls f while nothing else uses the conn.
func (x *exposed) inspect(f func(*conn)) {
	x.conn.qp.Link.Lock()
	defer x.conn.qp.Link.Release()
	f(x.conn)
}

// feed has the conn take in b, which must fit the socket, and nothing more.
func (x *exposed) feed(b []byte) {
	x.t.Helper()
	x.inspect(func(c *conn) {
		if c.ended {
			return
		}
		x.p.write(b)
		for moved := true; moved && !c.ended; {
			moved = c.Advance()
		}
	})
}
