//go:build linux

package roce

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/soft/mail"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

// A port is the device's socket, which all queue pairs share as package mail describes.
type port struct {
	device *device
	socket *sys.UDPSocket
	// spare has the same port, and only sends. Packets for a host that is down wait for seconds at the sender's
	// expense, so those for a peer that is new or doesn't answer go here, or fill at most half of the other.
	spare  *sys.UDPSocket
	number uint16

	// capacity is the socket's, and buffer the part that the peers share, as the kernel counts them.
	capacity, buffer int

	// The reader, and what else dispatching needs, belong to the owner of the office's link.
	office mail.Office[origin]
	reader *sys.UDPReader
	origin origin
	crowd  rc.Crowd
	faults faultBatch

	mu    sync.RWMutex
	boxes map[uint32]*mailbox
}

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
	p.capacity = socket.ReceiveBuffer()
	p.buffer = p.capacity * 3 / 4 // the kernel gives up to a quarter back late
	p.office.Link.InitAlone(d.Monitor())
	p.office.Link.Lock()
	defer p.office.Link.Release()
	if !d.options.Addr.IsValid() && p.number == ib.Port {
		err = errors.Join(socket.AdmitGroups(), spare.AdmitGroups())
	}
	if err == nil {
		err = p.office.Link.Attach(p, socket.Socket())
	}
	if err != nil {
		socket.Close()
		spare.Close()
		return nil, err
	}
	d.Logger().Debug("port opened", "address", socket.Addr(), "buffer", socket.ReceiveBuffer(), "segments", socket.MaxSegments())
	return p, nil
}

func bind(o *Options) (socket *sys.UDPSocket, err error) {
	const firstSpare, tries = 32768, 64
	number := o.UDPPort
	if number == 0 {
		number = ib.Port
	}
	for range tries {
		socket, err = sys.OpenUDP(netip.AddrPortFrom(o.Addr, uint16(number)), o.SocketBuffer)
		if o.UDPPort != 0 || !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
		number = firstSpare + rand.IntN(firstEntropyPort-firstSpare)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("UDP port %d is %w by another process, or by the kernel's own RoCE; give each an Options.Addr, or leave Options.UDPPort open",
			number, verbs.ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("open UDP port %d: %w", number, soft.Classify(err))
	}
	return socket, nil
}

func (p *port) close() {
	p.office.Link.Lock()
	defer p.office.Link.Unlock()
	p.office.Link.Detach()
	p.socket.Close()
	p.spare.Close()
}

// The methods from here to packets are for the owner of a tenant's link.

// enter starts the delivery of a tenant's packets.
func (p *port) enter(m *mailbox) {
	p.office.Enter()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boxes[m.number] = m
}

func (p *port) leave(m *mailbox) {
	p.office.Leave(&m.Box)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.boxes, m.number)
}

// poll gives a tenant what has come for it, and reports whether there was anything.
func (p *port) poll(m *mailbox, now time.Duration) bool {
	moved, inside := p.office.Visit(&m.Box)
	if inside {
		moved = p.dispatch(m, now) || moved
		p.office.Depart(&m.Box)
	}
	return moved
}

// packets returns a tenant's share of the socket. A packet that arrives alone takes about twice its size.
func (p *port) packets(mtu int) int { return max(p.buffer/p.crowd.Size()/(2*mtu+768), 1) }

// Advance implements progress.Engine.
func (p *port) Advance() bool {
	p.office.Link.Outlet.Queued = true // spinning is left to the tenants' links, which needn't copy
	p.dispatch(nil, progress.Now())
	return !p.office.Listed() && (p.reader.More() || p.faults.waiting())
}

// catchUp posts what the socket holds, within a bound, since the mailboxes hold less. Unlike a loop over Advance, it
// doesn't stop at a tenant that is busy. The caller owns the office's link.
func (p *port) catchUp() {
	const maxPasses = 64
	for range maxPasses {
		if p.office.Link.Advance(); p.reader.Dry() {
			return
		}
	}
}

func (p *port) Linger() bool { return p.Advance() }

func (p *port) Rest() (sys.Interest, bool) {
	return sys.Readable, !p.office.Listed() && !p.faults.waiting()
}

func (*port) Rouse() {}

func (*port) Signalled() sys.Interest { return 0 }
