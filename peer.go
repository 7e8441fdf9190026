package darter

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/match"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/verbs"
)

// A Peer is a connection to another node. It is safe for concurrent use. The calls of one
// goroutine take effect in their order. For several operations at once, use a [Queue].
type Peer struct {
	// These don't change.
	node          *Node
	roaming       *roaming // nil unless it began on the shared transport
	stream        *Stream  // nil unless the connection is one
	terms         handshake.Terms
	local, remote netip.AddrPort
	origin        *handshake.Transport

	// sleepers counts the goroutines that sleep until this peer has news.
	sleepers  atomic.Int32
	closeOnce sync.Once
	granted   map[*Grant]struct{} // guarded by the node's table of grants
	source    match.Source

	// The rest of the state belongs to the owner of the link, as do the unexported methods
	// that don't say otherwise.
	link *progress.Link
	*engaged
	err     error         // what new operations get
	ended   bool          // and the channel has let go of everything
	ready   bool          // the peer may be spoken to
	greeted chan struct{} // is closed when it first may, or never will, unless it is nil
	done    chan struct{} // nil until it is asked for
	serial  uint64        // of the last offer
	keys    map[Key]*remoteKey
	stats   Stats
	credits
}

// joining says how a connection came about.
type joining struct {
	service handshake.Service
	insist  string
	greeted chan struct{} // nil at the end that has dialled
}

// newPeer takes over a connection, and its place in the node. On success the caller owns the link.
func (n *Node) newPeer(conn *handshake.Conn, how joining) (*Peer, error) {
	p := &Peer{node: n, terms: conn.Peer, local: conn.Local, remote: conn.Remote, origin: conn.Transport, greeted: how.greeted}
	p.credit = room{int(conn.Peer.Messages), int(conn.Peer.Bytes)}
	p.source.Init(n.master)
	if how.service == handshake.Stream {
		p.stream = &Stream{peer: p}
	}
	n.options.Logger.Debug("peer connected", "peer", p.String(), "offload", conn.Offload, "skipped", conn.Skipped)
	var err error
	if conn.Transport.Shared {
		err = n.hub.Load().admit(p, conn, how)
	} else if err = p.connect(conn); err != nil {
		err = errors.Join(err, conn.Close())
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.arriving--; err != nil {
		return nil, err
	}
	if n.peers[p] = struct{}{}; p.roaming == nil {
		n.settled[p] = struct{}{}
	}
	return p, nil
}

// places is a node as its handshakes see it, and implements handshake.Room.
type places Node

func (n *places) Reserve() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.peers)+n.arriving >= n.options.MaxPeers {
		return false
	}
	n.arriving++
	return true
}

func (n *places) Release() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.arriving--
}

// connect is for a peer that keeps its connection, and leaves the caller owning the link, unless it fails.
func (p *Peer) connect(conn *handshake.Conn) error {
	if p.stream != nil {
		if err := conn.Seal(); err != nil {
			return err
		}
	}
	if err := p.node.needBuffers(conn); err != nil {
		return err
	}
	p.takeState()
	a, err := p.openChannel(conn)
	if err == nil {
		p.attachDedicated(a)
	}
	return err
}

// needBuffers gives a connection those of a plain channel, if it is to have one. They are closed with it.
func (n *Node) needBuffers(conn *handshake.Conn) error {
	if conn.Offload || conn.Equipment != nil {
		return nil
	}
	buffers, err := n.domains[n.indexOf(conn.Transport)].NewBuffers()
	if err == nil {
		conn.Equipment = &pinned{buffers, func() {}}
	}
	return err
}

// openChannel leaves the caller owning the channel's link, unless it fails.
func (p *Peer) openChannel(conn *handshake.Conn) (a attachment, err error) {
	if a.conn = conn; conn.Offload {
		offloader, ok := driver.Behind(conn.QP).(channel.Offloader)
		if !ok {
			return a, fmt.Errorf("%w: tag offload on %s", verbs.ErrUnsupported, conn.Transport.Name)
		}
		a.channel, err = offloader.Offload(&p.inlet)
		return a, err
	}
	monitor, err := p.node.plainMonitor()
	if err != nil {
		return a, err
	}
	a.plain, err = plain.New(p.node.domains[p.node.indexOf(conn.Transport)], conn.Equipment.(*pinned).buffers, conn.QP, conn.CQ, monitor, &p.inlet)
	a.channel = a.plain
	return a, err
}

func (p *Peer) attachDedicated(a attachment) {
	p.attach(a, p.node.indexOf(a.conn.Transport))
	p.link = a.channel.Link()
	if p.link.Client = (*endpoint)(p); p.stream == nil {
		p.link.Join(p.node.setFor(p.link.Monitor()))
	}
	p.startKeepAlive()
}

// greet notes that the peer may be spoken to.
func (p *Peer) greet() {
	p.ready = true
	p.endGreeting()
}

func (p *Peer) endGreeting() {
	if p.greeted != nil {
		close(p.greeted)
		p.greeted = nil
	}
}

// A Route says how a connection runs. It belongs to the caller.
type Route struct {
	// Transport is the name of this end's transport, such as "shm", and PeerTransport that of the
	// other's. They differ where an adapter meets a device in software. The shared one is "emulated".
	Transport, PeerTransport string
	// Adapter is the system's name for this end's adapter, such as "mlx5_0", or is empty.
	Adapter string
	// Offload means that the devices match messages themselves; see [Options.DisableOffload].
	Offload bool
	// Local and Remote are the ends of the connection to the listener's port.
	Local, Remote netip.AddrPort
	// Skipped lists the better transports, and why each wasn't taken. A long reason that comes from
	// the peer has dots in place of its middle.
	Skipped []Skip
}

// A Skip says why a transport wasn't taken. The reason is for people. It is a plain value.
type Skip struct{ Transport, Reason string }

// Route returns how the connection runs. That changes when a peer is promoted or demoted.
func (p *Peer) Route() Route {
	p.peek()
	defer p.link.Unlock()
	route := Route{Transport: sharedName, PeerTransport: sharedName, Offload: true, Local: p.local, Remote: p.remote}
	if p.shared() {
		return route
	}
	c := p.conn
	route.Transport, route.PeerTransport, route.Adapter, route.Offload = c.Transport.Name, c.PeerTransport, c.Transport.Device.Adapter(), c.Offload
	for _, skip := range c.Skipped {
		route.Skipped = append(route.Skipped, Skip(skip))
	}
	return route
}

// String returns the peer's address, and the transport that it began on.
func (p *Peer) String() string { return fmt.Sprintf("%v (%s)", p.remote, p.origin.Name) }

// Done returns a channel that is closed when the connection has ended. Messages that
// arrived before can still be received, until Close.
func (p *Peer) Done() <-chan struct{} {
	p.peek()
	defer p.link.Unlock()
	return p.ending()
}

func (p *Peer) ending() <-chan struct{} {
	if p.done == nil {
		if p.done = make(chan struct{}); p.ended {
			close(p.done)
		}
	}
	return p.done
}

// Err returns why the connection has ended, or nil: an [ErrDisconnected], or [ErrClosed].
func (p *Peer) Err() error {
	p.peek()
	defer p.link.Unlock()
	return p.err
}
