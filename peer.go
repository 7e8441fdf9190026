package darter

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/internal/soft/progress"
	"github.com/darter-rdma/darter/internal/soft/workq"
	"github.com/darter-rdma/darter/verbs"
)

// A Peer is a connection to another node. It is safe for concurrent use. The calls of one
// goroutine take effect in their order.
type Peer struct {
	node *Node
	link *progress.Link
	// sleepers counts the goroutines that sleep until this peer has news.
	sleepers atomic.Int32

	// The rest of the state belongs to the owner of the link, as do the unexported methods
	// that don't say otherwise.
	channel channel.Channel
	traits  channel.Traits
	err     error // what new operations get
	ended   bool  // and the channel has let go of everything
	stats   Stats
	credits
	waiting
	outbound
	inbound
	rendezvous
	keyCache
	keepAlive
	stream   *Stream               // nil unless the connection is one
	revoking map[Key]chan struct{} // closed when the peer has given the key up
	draining *op                   // Close, while it waits
	// needsReceipt means that Close has yet to ask whether the peer has everything.
	needsReceipt bool

	conn      *handshake.Conn
	plain     *plain.Channel // nil with offload
	transport int            // its index in the node
	name      string
	granted   map[*Grant]struct{} // guarded by the node's table of grants

	greeted, done chan struct{}
	closeOnce     sync.Once
}

// newPeer takes a connection over. The caller must not own the link.
func (n *Node) newPeer(conn *handshake.Conn, service handshake.Service) (*Peer, error) {
	p := &Peer{
		node: n, conn: conn, transport: slices.Index(n.transports, conn.Transport),
		name:    fmt.Sprintf("%v (%s)", conn.Remote, conn.Transport.Name),
		greeted: make(chan struct{}), done: make(chan struct{}),
	}
	p.credit, p.budget = room{int(conn.Peer.Messages), int(conn.Peer.Bytes)}, n.budget(service)
	p.batch = p.budget.batch()
	p.posted, p.recent = workq.NewRing[posted](channel.MaxPosted), new(remoteKey)
	can := conn.Transport.Device.Capabilities()
	p.acknowledged, p.hostAtomics = can.Acknowledged, can.Atomics && can.HostAtomics
	// An iWARP adapter may drop what it has reported as sent, when its connection is closed.
	p.needsReceipt = !can.Acknowledged && conn.Transport.Device.Adapter() != ""
	p.inlet.Source.Init(n.master)
	p.inlet.Receiver = (*endpoint)(p)

	var err error
	if service == handshake.Stream {
		p.stream = &Stream{peer: p}
		err = conn.Seal()
	}
	if err == nil {
		err = p.openChannel()
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	p.link, p.traits = p.channel.Link(), p.channel.Traits()
	if p.link.Client = (*endpoint)(p); p.stream == nil {
		p.link.Join(n.setFor(p.link.Monitor()))
	}
	p.startKeepAlive()
	p.link.Release()
	join(n, n.peers, p)
	n.options.Logger.Debug("peer connected", "peer", p.name, "offload", conn.Offload, "skipped", conn.Skipped)
	return p, nil
}

// openChannel leaves the caller owning the link, unless it fails.
func (p *Peer) openChannel() (err error) {
	if p.conn.Offload {
		offloader, ok := driver.Behind(p.conn.QP).(channel.Offloader)
		if !ok {
			return fmt.Errorf("%w: tag offload on %s", verbs.ErrUnsupported, p.conn.Transport.Name)
		}
		p.channel, err = offloader.Offload(&p.inlet)
		return err
	}
	monitor, err := p.node.plainMonitor()
	if err != nil {
		return err
	}
	buffers, err := p.buffers()
	if err != nil {
		return err
	}
	p.plain, err = plain.New(p.node.domains[p.transport], buffers, p.conn.QP, p.conn.CQ, monitor, &p.inlet)
	p.channel = p.plain
	return err
}

// buffers returns those for a plain channel, which are closed with the connection.
func (p *Peer) buffers() (*verbs.MR, error) {
	if held, ok := p.conn.Equipment.(*pinned); ok {
		return held.buffers, nil
	}
	buffers, err := p.node.domains[p.transport].NewBuffers()
	if err == nil {
		p.conn.Equipment = buffers
	}
	return buffers, err
}

// greet notes that the peer may be spoken to.
func (p *Peer) greet() {
	if !p.ready {
		p.ready = true
		close(p.greeted)
	}
}

// A Route says how a connection runs. It belongs to the caller.
type Route struct {
	// Transport is the name of this end's transport, such as "shm", and PeerTransport that of the
	// other's. They differ where an adapter meets a device in software.
	Transport, PeerTransport string
	// Adapter is the system's name for this end's adapter, such as "mlx5_0", or is empty.
	Adapter string
	// Offload means that the devices match messages themselves.
	Offload bool
	// Local and Remote are the ends of the connection to the listener's port.
	Local, Remote netip.AddrPort
	// Skipped lists the better transports, and why each wasn't taken. A long reason that comes from
	// the peer has dots in place of its middle.
	Skipped []Skip
}

// A Skip says why a transport wasn't taken.
type Skip struct{ Transport, Reason string }

// Route returns how the connection runs.
func (p *Peer) Route() Route {
	c := p.conn
	route := Route{
		Transport: c.Transport.Name, PeerTransport: c.PeerTransport, Adapter: c.Transport.Device.Adapter(),
		Offload: c.Offload, Local: c.Local, Remote: c.Remote,
	}
	for _, skip := range c.Skipped {
		route.Skipped = append(route.Skipped, Skip(skip))
	}
	return route
}

// Stats holds the counters of one end of a connection. It is a plain value.
type Stats struct {
	// MessagesSent and BytesSent count the messages that have been started, or the bytes
	// written to a stream.
	MessagesSent, BytesSent uint64
	// MessagesReceived and BytesReceived count what receives or reads have taken.
	MessagesReceived, BytesReceived uint64
	// Rendezvous counts the messages sent whose bytes waited here for their receive.
	Rendezvous uint64
	// Unexpected counts the messages that came before their receive.
	Unexpected uint64
	// Stalls counts the times that this end ran out of room at the peer.
	Stalls uint64
	// Puts, BytesPut, Gets, BytesGot and Atomics count this end's accesses to the peer's memory.
	Puts, BytesPut, Gets, BytesGot, Atomics uint64
}

// Stats returns the counters.
func (p *Peer) Stats() Stats {
	p.link.Lock()
	defer p.link.Unlock()
	return p.stats
}

// String returns the peer's address and transport.
func (p *Peer) String() string { return p.name }

// Done returns a channel that is closed when the connection has ended. Messages that
// arrived before can still be received, until Close.
func (p *Peer) Done() <-chan struct{} { return p.done }

// Err returns why the connection has ended, or nil: an [ErrDisconnected], or [ErrClosed].
func (p *Peer) Err() error {
	p.link.Lock()
	defer p.link.Unlock()
	return p.err
}
