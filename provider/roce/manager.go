//go:build linux

package roce

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/cm"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A manager makes connections by address: it is the host of a cm.Manager. Calls act on that at once. What
// comes from the network goes through an inbox to a goroutine, which runs only while there is some.
type manager struct {
	device *device
	inbox  inbox
	alarm  *time.Timer

	// mu is taken by owners of links, so its holder never waits for one.
	mu      sync.Mutex
	machine *cm.Manager[*session]
	alarmAt time.Duration // zero unless it is set
	out     outbox
	psn     uint32
	over    []*session // those whose queue pairs have yet to learn of the end
}

// An inbox holds what the manager's goroutine is to do. Its lock is held for moments only.
type inbox struct {
	sync.Mutex
	notes           []note
	running, closed bool
	idle            sync.WaitGroup
}

const (
	// maxNotes bounds the inbox. Peers repeat what doesn't fit.
	maxNotes = 4096
	// managerPacket is the size of a datagram with a message of the manager.
	managerPacket = ib.BaseSize + 8 + wire.Size + ib.CRCSize
)

// A note is a packet, or the report that one for origin.remote wasn't delivered. The zero note is the alarm's.
type note struct {
	origin
	fault  syscall.Errno
	door   uint16 // the listener's port that it came to, or 0 for the device's
	packet [managerPacket]byte
}

func newManager(d *device) *manager {
	m := &manager{device: d}
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // it never fails
	m.machine = cm.New[*session](m, seed)
	m.alarm = time.AfterFunc(math.MaxInt64, func() { m.post(&note{}) })
	return m
}

// take gets an unchecked packet for queue pair 1. The caller owns the port's link and maybe another, so it
// mustn't be blocked, and keeps its arguments.
func (m *manager) take(from *origin, packet []byte) { m.takeAt(0, from, packet) }

func (m *manager) takeAt(door uint16, from *origin, packet []byte) {
	if len(packet) != managerPacket {
		m.device.counters.malformed.Add(1)
		return
	}
	m.post(&note{origin: *from, door: door, packet: [managerPacket]byte(packet)})
}

// takeFault likewise gets the network's report on such a packet.
func (m *manager) takeFault(fault *sys.UDPFault) {
	switch fault.Err {
	case syscall.ECONNREFUSED, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.EACCES, syscall.EPERM:
		m.post(&note{origin: origin{remote: fault.Remote}, fault: fault.Err})
	}
}

func (m *manager) post(n *note) {
	in := &m.inbox
	in.Lock()
	defer in.Unlock()
	switch {
	case in.closed:
		return
	case len(in.notes) >= maxNotes && n.remote.IsValid():
		m.device.counters.overflow.Add(1)
	default:
		in.notes = append(in.notes, *n)
	}
	if !in.running {
		in.running = true
		in.idle.Go(m.serve)
	}
}

// collect returns the notes, or ends the goroutine's run if there are none. It reuses the last ones' room,
// unless that is of a crowd.
func (in *inbox) collect(last []note) (notes []note) {
	const usual = 16
	if cap(last) > usual {
		last = nil
	}
	in.Lock()
	defer in.Unlock()
	notes, in.notes = in.notes, last[:0]
	in.running = len(notes) > 0
	return notes
}

func (m *manager) serve() {
	p, err := m.device.needPort() // it is open, or nothing would have come
	for notes := m.inbox.collect(nil); len(notes) > 0; notes = m.inbox.collect(notes) {
		for i := 0; i < len(notes) && err == nil; i++ {
			m.handle(p, &notes[i])
		}
	}
}

func (m *manager) handle(p *port, n *note) {
	now := m.lock(p)
	switch {
	case n.fault != 0:
		m.machine.Unreachable(now, n.remote, n.fault == syscall.ECONNREFUSED)
	case n.remote.IsValid():
		m.receive(now, p, n)
	default:
		m.alarmAt = 0
		m.machine.Tick(now)
	}
	over := m.over
	m.over = nil
	m.unlock()
	for _, s := range over {
		s.hangUp()
	}
}

func (m *manager) receive(now time.Duration, p *port, n *note) {
	var c checker // a new one, since a checker is for one port
	counters := &m.device.counters
	switch packet := c.open(counters, cmp.Or(n.door, p.number), &n.origin, n.packet[:]); {
	case packet == nil:
	case packet.Opcode != ib.DatagramSend || packet.DestQP != wire.QP || packet.QKey != wire.QKey || n.local.IsMulticast():
		counters.misaddressed.Add(1)
	case m.machine.Receive(now, n.remote, n.local, packet.Payload) != nil:
		counters.malformed.Add(1)
	}
}

// lock starts a use of the machine, which sends through p, and returns the time.
func (m *manager) lock(p *port) time.Duration {
	if m.mu.Lock(); m.out.port == nil {
		m.out.init(p)
	}
	return progress.Now()
}

func (m *manager) unlock() {
	switch deadline, ok := m.machine.Deadline(); {
	case !ok && m.alarmAt != 0:
		m.alarmAt = 0
		m.alarm.Stop()
	case ok && deadline != m.alarmAt:
		m.alarmAt = deadline
		m.alarm.Reset(deadline - progress.Now())
	}
	m.mu.Unlock()
}

// Send implements cm.Host.
func (m *manager) Send(from netip.Addr, to netip.AddrPort, mad []byte) {
	m.psn++
	m.out.aim(from, to)
	copy(m.out.open(&ib.Packet{
		Opcode: ib.DatagramSend, PKey: ib.DefaultPKey, DestQP: wire.QP, SourceQP: wire.QP, QKey: wire.QKey, PSN: m.psn,
	}, len(mad)), mad)
	m.out.seal()
	if errno, ok := errors.AsType[syscall.Errno](m.out.flush()); ok {
		m.takeFault(&sys.UDPFault{Remote: to, Err: errno})
	}
	m.out.discard() // if the socket is full, the message is lost like any other
}

// PathMTU implements cm.Host.
func (m *manager) PathMTU(local, remote netip.Addr) int {
	_, mtu, err := m.device.routeTo(local, netip.AddrPortFrom(remote, ib.Port))
	if err != nil {
		m.device.LogAside(slog.LevelInfo, "client dropped", slog.String("client", remote.String()), slog.Any("error", err))
	}
	return mtu
}

// close is called before the device's tasks are ended, and the port is closed.
func (m *manager) close() error {
	m.inbox.Lock()
	m.inbox.closed = true
	m.inbox.Unlock()
	m.inbox.idle.Wait()
	m.alarm.Stop()
	return nil
}
