//go:build linux

package shm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/verbs"
)

// Out of band, the two ends learn of each other in either order, or at once. Each
// then sends a request to the other's device. The end with the higher address
// accepts if it is ready. The lower one never accepts: it takes a request as a
// knock, and asks again. So exactly one connection results, and nobody polls.
//
// A program may reset its queue pair at any step of that, and connect it anew. So a
// connection is tentative at first: no request enters it until the peer has joined
// too, and is still there. If the peer leaves one that is unused, this end asks again.

const (
	outOfBandBacklog = 256
	outOfBandTimeout = 10 * time.Second
	// A device that is too busy to answer is asked again after 1, 2 ... 1024 ms.
	lastOutOfBandRetry = 1024 * time.Millisecond
	// This keeps both ends from spinning if one always fails to join, as for lack of descriptors.
	startOverPause = 4 * time.Millisecond
)

var errNotExpected = errors.New("no queue pair expects the request")

func gidName(gid verbs.GID) string { return fmt.Sprintf("gid/%x", gid[:]) }

func (q *qp) address() verbs.QPAddress { return verbs.QPAddress{GID: q.device.gid, QPN: q.Number()} }

func lower(a, b verbs.QPAddress) bool {
	return cmp.Or(bytes.Compare(a.GID[:], b.GID[:]), cmp.Compare(a.QPN, b.QPN)) < 0
}

func (q *qp) Address() (verbs.QPAddress, error) {
	address := q.address()
	address.LID = q.device.lidOf(&address.GID)
	return address, q.device.listenOutOfBand()
}

func (q *qp) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	if mask&verbs.AttrPeer == 0 {
		return q.modifyAndFence(attrs, mask)
	}
	attrs.Peer.GID = q.device.gidOf(attrs.Peer.GID, attrs.Peer.LID)
	peer := verbs.QPAddress{GID: attrs.Peer.GID, QPN: attrs.Peer.QPN}
	if peer.GID == (verbs.GID{}) || peer == q.address() {
		return fmt.Errorf("%w: Peer must be the Address of another queue pair", verbs.ErrInvalid)
	}
	if err := q.device.listenOutOfBand(); err != nil {
		return err
	}
	if err := q.QP.Modify(attrs, mask); err != nil {
		return err
	}
	q.Link.Lock()
	session := q.Session()
	q.Link.Unlock()
	if session != nil {
		q.device.Go(func(context.Context) { q.seek(session, peer) })
	}
	return nil
}

// seek does this end's asking, until the session ends at the latest.
func (q *qp) seek(session context.Context, peer verbs.QPAddress) {
	d, knock := q.device, make(chan struct{}, 1)
	d.mu.Lock()
	if session.Err() == nil { // or else it might displace the next session's
		d.knocks[q.QP] = knock
	}
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.knocks[q.QP] == knock {
			delete(d.knocks, q.QP)
		}
	}()

	for delay := time.Millisecond; ; delay *= 2 {
		conn, err := dial(session, gidName(peer.GID))
		if err == nil {
			address := func(h *hello) { h.FromGID, h.From, h.To = d.gid, q.Number(), peer.QPN }
			_, err = q.ask(session, conn, nil, address, attachDuring(session))
		}
		var retry <-chan time.Time
		_, rejected := errors.AsType[*verbs.RejectError](err)
		switch {
		case err == nil, rejected && !lower(q.address(), peer):
			return
		case !rejected && delay <= lastOutOfBandRetry:
			retry = time.After(delay)
		case !rejected:
			d.Logger().Info("the peer's device doesn't answer", "qp", q.Number(), "error", err)
		}
		select {
		case <-knock:
			delay = time.Millisecond
		case <-retry:
		case <-session.Done():
			return
		}
	}
}

func attachDuring(session context.Context) installer {
	return func(c *conn, _ *hello) error {
		c.qp.Link.Lock()
		defer c.qp.Link.Release()
		if session.Err() != nil || c.qp.Conn() != nil {
			return errNotExpected
		}
		if err := c.qp.Attach(c, c.socket); err != nil {
			return err
		}
		c.tentative = true
		c.raiseAttention()
		c.Advance()
		return nil
	}
}

// peerHasJoined relies on the attention that an end raises when it joins.
func (c *conn) peerHasJoined() bool { return c.peer.attention.Load() != 0 }

// commit ends the tentative state if it can.
func (c *conn) commit() bool {
	c.tentative = !c.peerHasJoined() || ending(c.peer.ended.Load()) != stillOpen
	return !c.tentative
}

// startOver is told that the peer has left, and reports whether this end seeks it anew.
func (c *conn) startOver() bool {
	if !c.tentative || c.requests.sent != 0 || c.inRequests.taken != 0 {
		return false
	}
	session := c.qp.StartOver(c.peerHasJoined())
	if session != nil {
		q, peer := &qp{c.qp, c.device}, verbs.QPAddress{GID: c.qp.Attrs.Peer.GID, QPN: c.qp.Attrs.Peer.QPN}
		c.device.Go(func(context.Context) {
			select {
			case <-time.After(startOverPause):
				q.seek(session, peer)
			case <-session.Done():
			}
		})
	}
	return session != nil
}

func (d *device) listenOutOfBand() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.outOfBand != nil {
		return nil
	}
	inner, err := net.Listen(network, namePrefix+gidName(d.gid))
	if err != nil {
		return fmt.Errorf("listen for connections out of band: %w", err)
	}
	d.outOfBand = d.serveRequests(inner, d.answer)
	return nil
}

// serveRequests takes over inner, and has the device itself answer there until the result is closed.
func (d *device) serveRequests(inner net.Listener, answer func(*request) error) *soft.Listener {
	options := verbs.ListenOptions{Backlog: outOfBandBacklog, HandshakeTimeout: outOfBandTimeout}
	ln := d.NewListener(inner, netip.AddrPort{}, options, func(conn net.Conn) (driver.ConnRequest, error) {
		return d.readRequest(conn.(*net.UnixConn))
	})
	d.Go(func(ctx context.Context) {
		for {
			r, err := ln.Next(ctx)
			if err != nil {
				return
			}
			if err := answer(r.(*request)); err != nil {
				d.Logger().Info("a request out of band failed", "error", err)
			}
		}
	})
	return ln
}

func (d *device) answer(r *request) error {
	from := verbs.QPAddress{GID: r.hello.FromGID, QPN: r.hello.From}
	base := d.QP(r.hello.To)
	if base == nil {
		return r.Reject(nil)
	}
	q := &qp{base, d}
	session := expecting(base, from)
	if session != nil && lower(from, q.address()) {
		return r.accept(session, q, nil, attachDuring(session))
	}
	d.mu.Lock()
	select {
	case d.knocks[base] <- struct{}{}:
	default: // it will ask anyway, or is not ready and will ask when it is
	}
	d.mu.Unlock()
	return r.Reject(nil)
}

// expecting returns the session of a queue pair that awaits peer, or nil.
func expecting(qp *soft.QP, peer verbs.QPAddress) context.Context {
	qp.Link.Lock()
	defer qp.Link.Unlock()
	if qp.Conn() != nil || qp.Attrs.Peer.GID != peer.GID || qp.Attrs.Peer.QPN != peer.QPN {
		return nil
	}
	return qp.Session()
}
