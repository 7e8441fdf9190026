package roce

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A port is the device's socket, which all queue pairs share. It has a link of its own, and whoever polls
// a queue pair claims that too, takes its own packets where they lie, and posts the others' to their
// mailboxes. When nobody polls, the background posts them all. No holder of another link ever waits for
// this one, nor the other way round.
type port struct {
	device *device
	socket *sys.UDPSocket
	// spare has the same port, and only sends. Packets for a host that is down wait for seconds at the sender's
	// expense, so those for a peer that is new or doesn't answer go here, or fill at most half of the other.
	spare  *sys.UDPSocket
	number uint16

	// The reader, and what else dispatching needs, belong to the owner of the link.
	link        progress.Link
	reader      *sys.UDPReader
	origin      origin
	unsignalled []*mailbox
	shares

	resting atomic.Int32 // tenants that nobody advances
	mu      sync.RWMutex
	boxes   map[uint32]*mailbox
}

var epoch = time.Now().Add(-time.Second)

func clock() time.Duration { return time.Since(epoch) }

func openPort(d *device) (*port, error) {
	spare, err := bind(&d.options)
	if err != nil {
		return nil, err
	}
	socket, err := spare.Succeed(d.options.SocketBuffer)
	if err != nil {
		spare.Close()
		return nil, fmt.Errorf("open UDP port %d: %w", spare.Addr().Port(), soft.Classify(err))
	}
	p := &port{device: d, socket: socket, spare: spare, number: socket.Addr().Port(), reader: sys.NewUDPReader(socket), boxes: make(map[uint32]*mailbox)}
	p.divide(socket.ReceiveBuffer())
	p.link.InitAlone(d.Monitor())
	p.link.Lock()
	defer p.link.Release()
	if err := p.link.Attach(p, socket.Socket()); err != nil {
		socket.Close()
		spare.Close()
		return nil, err
	}
	d.Logger().Debug("port opened", "address", socket.Addr(), "buffer", socket.ReceiveBuffer(), "segments", socket.MaxSegments())
	return p, nil
}

func bind(o *Options) (socket *sys.UDPSocket, err error) {
	const firstSpare, tries = 32768, 64
	number := o.Port
	if number == 0 {
		number = ib.Port
	}
	for range tries {
		socket, err = sys.OpenUDP(netip.AddrPortFrom(o.Addr, uint16(number)), o.SocketBuffer)
		if o.Port != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
		number = firstSpare + rand.IntN(firstEntropyPort-firstSpare)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("UDP port %d is %w by another process, or by the kernel's own RoCE; give each an Options.Addr, or leave Options.Port open",
			number, verbs.ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("open UDP port %d: %w", number, soft.Classify(err))
	}
	return socket, nil
}

func (p *port) close() {
	p.link.Lock()
	defer p.link.Unlock()
	p.link.Detach()
	p.socket.Close()
	p.spare.Close()
}

// The methods from here to poll are for the owner of a tenant's link.

// enter starts the delivery of a tenant's packets.
func (p *port) enter(m *mailbox) {
	p.resting.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boxes[m.number] = m
}

func (p *port) leave(m *mailbox) {
	p.rest(m)
	m.closed = true
	p.resting.Add(-1)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.boxes, m.number)
}

func (p *port) rouse(m *mailbox) {
	if !m.roused.Swap(true) {
		p.resting.Add(-1)
	}
}

// rest reports whether the mailbox is empty. If so, whoever posts to it will signal the link.
func (p *port) rest(m *mailbox) (idle bool) {
	if m.roused.Swap(false) {
		p.resting.Add(1)
		p.link.Evict()
	}
	return m.empty() && m.fault.Load() == nil
}

// poll gives a tenant what has come for it, and reports whether there was anything.
func (p *port) poll(m *mailbox, now time.Duration) (moved bool) {
	if !m.empty() {
		if moved = m.drain(); !m.empty() || m.closed {
			return moved
		}
	}
	if !p.link.TryLock() {
		return moved
	}
	roused := m.roused.Load()
	if roused {
		p.link.Claim()
	}
	moved = p.dispatch(m, now) || moved
	switch {
	case roused && p.resting.Load() > 0:
		p.link.LeaveSleepers()
	case p.link.Tidy():
		p.link.Unlock()
	default:
		p.link.Release()
	}
	return moved
}

// Advance implements progress.Engine.
func (p *port) Advance() bool {
	p.link.Outlet.Queued = true // spinning is left to the tenants' links, which needn't copy
	p.dispatch(nil, clock())
	return len(p.unsignalled) == 0 && p.reader.More()
}

func (p *port) Linger() bool { return p.Advance() }

func (p *port) Rest() (sys.Interest, bool) { return sys.Readable, len(p.unsignalled) == 0 }

func (*port) Rouse() {}

func (*port) Signalled() sys.Interest { return 0 }
