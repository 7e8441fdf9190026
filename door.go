package darter

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/darter-rdma/darter/internal/msg/handshake"
)

// This file makes the dedicated connection of a promotion, by the handshake that any other has. The end that
// once dialled does so again, but at a listener of the node's own, since the program's may have been closed.

type doors struct {
	mu      sync.Mutex // is taken after a link
	tickets map[uint64]*Peer

	listeners map[netip.Addr]*handshake.Listener // belongs to the review
}

func (h *hub) handshake() *handshake.Config {
	var insist string
	if s := h.node.options.Sharing; s != nil {
		insist = s.Transport
	}
	return h.node.handshake(insist, handshake.Promotion)
}

// openDoor returns the port at which a peer is to connect, on the address that it has connected to before.
func (h *hub) openDoor(p *Peer) (port uint16, err error) {
	host := p.local.Addr()
	ln := h.listeners[host]
	if ln == nil {
		if ln, err = handshake.Listen(h.handshake(), netip.AddrPortFrom(host, 0).String(), h.takeDedicated); err != nil {
			return 0, err
		}
		if h.listeners == nil {
			h.listeners = make(map[netip.Addr]*handshake.Listener)
		}
		h.listeners[host] = ln
	}
	return ln.Addr().Port(), nil
}

func (h *hub) closeDoors() (err error) {
	for _, ln := range h.listeners {
		err = errors.Join(err, ln.Close())
	}
	h.listeners = nil
	return err
}

func (d *doors) invite(p *Peer) (ticket uint64) {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	ticket = binary.LittleEndian.Uint64(b[:])
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tickets == nil {
		d.tickets = make(map[uint64]*Peer)
	}
	d.tickets[ticket] = p
	return ticket
}

// withdraw makes a ticket void, and returns its peer, or nil.
func (d *doors) withdraw(ticket uint64) *Peer {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer delete(d.tickets, ticket)
	return d.tickets[ticket]
}

func (h *hub) takeDedicated(_ context.Context, conn *handshake.Conn) {
	p := h.withdraw(conn.Peer.Ticket)
	if p == nil || h.node.needBuffers(conn) != nil || !p.takeSpare(conn) {
		_ = conn.Close() // the leader then gives the promotion up
	}
}

// takeSpare takes the link itself.
func (p *Peer) takeSpare(conn *handshake.Conn) bool {
	p.lock()
	defer p.unlock()
	r := p.roaming
	if p.ended || !r.Expecting() || r.ticket != conn.Peer.Ticket || conn.Confirm() != nil {
		return false
	}
	r.spare = conn
	return true
}

// dedicatedTimeout leaves time to try several transports.
const dedicatedTimeout = 15 * time.Second

func (h *hub) dialDedicated(p *Peer, ticket uint64, port uint16) (*handshake.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(h.node.lifetime, dedicatedTimeout, ErrTimeout)
	defer cancel()
	config := h.handshake()
	config.Terms.Ticket = ticket
	conn, err := handshake.Dial(ctx, config, netip.AddrPortFrom(p.remote.Addr(), port).String())
	if err != nil {
		return nil, err
	}
	if err := h.node.needBuffers(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
