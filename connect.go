package darter

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/darter-rdma/darter/internal/channel"
	"github.com/darter-rdma/darter/internal/msg/handshake"
	"github.com/darter-rdma/darter/internal/msg/plain"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// configure returns what the handshake needs for an address, and that without its scheme.
func (n *Node) configure(address string, service handshake.Service) (*handshake.Config, string, error) {
	insist := n.options.Transport
	if scheme, rest, ok := strings.Cut(address, "://"); ok {
		insist, address = scheme, rest
	}
	config := n.handshake(insist, service)
	if config.Room = (*places)(n); service == handshake.Stream && insist == sharedName {
		return nil, "", fmt.Errorf("%w: a stream needs a connection of its own, and can't be %s", ErrTransport, sharedName)
	}
	return config, address, n.checkTransport(insist)
}

func (n *Node) handshake(insist string, service handshake.Service) *handshake.Config {
	transports := slices.DeleteFunc(slices.Clone(n.transports), func(t *handshake.Transport) bool { return t.Shared })
	if service == handshake.Messages {
		transports = slices.Insert(transports, 0, n.transport(sharedName))
	}
	granted := n.budget(service).granted()
	return &handshake.Config{
		Transports: transports, Secret: n.options.Secret, Confidential: n.confidential,
		Insist: insist, Share: n.options.Sharing != nil, Service: service, Timeout: n.options.Timeout, Logger: n.options.Logger,
		Background: n.abandoned.start,
		Terms: handshake.Terms{
			Incarnation: n.incarnation, Messages: uint32(granted.messages), Bytes: uint32(granted.bytes),
			Offload: !n.options.DisableOffload,
		},
		QP: verbs.QPOptions{
			SendDepth: plain.Depth + 1, InFlight: channel.MaxPosted, RecvDepth: plain.Depth,
			SendPieces: 1, RecvPieces: 1, MaxInline: plain.MaxInline,
		},
	}
}

// Dial connects to the [Listener] at address, a "host:port", on the best transport that both
// ends can use. A scheme, as in "iwarp://host:port", insists on one. If ctx has no deadline,
// Dial gives up after 30 s. The caller must close the peer, also after it has failed.
func (n *Node) Dial(ctx context.Context, address string) (*Peer, error) {
	return n.dial(ctx, address, handshake.Messages)
}

func (n *Node) dial(ctx context.Context, address string, service handshake.Service) (*Peer, error) {
	if err := n.begin(&n.makers); err != nil {
		return nil, err
	}
	defer n.makers.Done()
	config, hostPort, err := n.configure(address, service)
	if err == nil && !config.Room.Reserve() {
		err = fmt.Errorf("%w: the node has %d peers; close some, or raise Options.MaxPeers", ErrLimit, n.options.MaxPeers)
	}
	if err != nil {
		return nil, fmt.Errorf("dial %q: %w", address, err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.lifetime, cancel)()
	conn, err := handshake.Dial(ctx, config, hostPort)
	if err != nil {
		if config.Room.Release(); n.closed() {
			return nil, errNodeClosed
		}
		return nil, err
	}
	p, err := n.newPeer(conn, joining{service: service, insist: config.Insist})
	if err != nil {
		return nil, fmt.Errorf("dial %q: %w", address, err)
	}
	defer p.unlock()
	p.greet()
	p.notify(&message.Control{Kind: message.Ready})
	return p, nil
}

// A Listener takes connections. It is safe for concurrent use.
type Listener struct {
	node    *Node
	service handshake.Service
	insist  string
	inner   *handshake.Listener
	ready   chan *Peer

	closeOnce sync.Once
	closed    chan struct{}
}

// Listen listens at address, a "host:port", for every transport. An empty host means every
// local address, and port 0 a free port. A scheme, as in "shm://:7471", insists on one
// transport. The caller must close the listener.
//
// Unless the node has a secret, or TLS that checks clients, anyone who reaches the port can
// connect. Up to 512 peers wait for Accept, and further ones are held back.
func (n *Node) Listen(address string) (*Listener, error) {
	return n.listen(address, handshake.Messages)
}

func (n *Node) listen(address string, service handshake.Service) (*Listener, error) {
	if err := n.begin(&n.makers); err != nil {
		return nil, err
	}
	defer n.makers.Done()
	config, hostPort, err := n.configure(address, service)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	ln := &Listener{node: n, service: service, insist: config.Insist, ready: make(chan *Peer), closed: make(chan struct{})}
	if ln.inner, err = handshake.Listen(config, hostPort, ln.serve); err != nil {
		return nil, err
	}
	join(n, n.listeners, ln)
	return ln, nil
}

func (ln *Listener) serve(ctx context.Context, conn *handshake.Conn) {
	greeted := make(chan struct{})
	p, err := ln.node.newPeer(conn, joining{ln.service, ln.insist, greeted})
	if err == nil {
		if p.shared() {
			p.roaming.line.Confirm()
			p.unlock()
		} else {
			p.unlock()
			err = conn.Confirm()
		}
		if err == nil {
			err = ln.present(ctx, p, greeted)
		}
		if err != nil {
			err = errors.Join(err, p.Close())
		}
	}
	if err != nil {
		ln.node.options.Logger.Info("client dropped", "client", conn.Remote, "error", err)
	}
}

// present hands a peer to Accept, once it has shown that it is ready to be spoken to. It
// may have said all that it had to say and left by then.
func (ln *Listener) present(ctx context.Context, p *Peer, greeted <-chan struct{}) error {
	select {
	case <-greeted:
	case <-ctx.Done():
		return ErrClosed
	}
	p.peek()
	ready, err := p.ready, p.err
	if p.link.Unlock(); !ready {
		return err
	}
	select {
	case ln.ready <- p:
		return nil
	case <-ctx.Done():
		return ErrClosed
	}
}

// Accept waits for the next peer, which the caller must close, also after it has failed.
// Clients that fail the handshake are logged, and not returned.
func (ln *Listener) Accept(ctx context.Context) (*Peer, error) {
	select {
	case p := <-ln.ready:
		return p, nil
	case <-ln.closed:
		return nil, fmt.Errorf("%w: the listener on %v", ErrClosed, ln.Addr())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Addr returns the address and port listened on.
func (ln *Listener) Addr() netip.AddrPort { return ln.inner.Addr() }

// Close stops listening, and closes the peers that Accept hasn't returned.
func (ln *Listener) Close() (err error) {
	ln.closeOnce.Do(func() {
		close(ln.closed)
		err = ln.inner.Close()
		leave(ln.node, ln.node.listeners, ln)
	})
	return err
}
