//go:build linux

package shm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/darter-rdma/darter/internal/soft"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// This file hands a receiver's ring to a sender, which keeps only a mapping, for as long as it uses that.
// The request has the queue pair in To. The acceptance has the descriptor, and the bell's token in Nonce.

const (
	// fetchTimeout is how long a receiver is given.
	fetchTimeout = 2 * time.Second
	// A device maps so many rings, but lets each queue pair have its few.
	maxMappedRings, fewRings = 8192, 16
	// sweepEvery is how long a ring stays mapped without use, at least.
	sweepEvery = 5 * time.Second
)

var errImpostor = fmt.Errorf("%w: another user has taken the name of the GID's socket", verbs.ErrRefused)

func ringsName(gid verbs.GID) string { return fmt.Sprintf("rings/%x", gid[:]) }

// fetch gets the rings that are wanted, even after the station has ended. It takes the link itself.
func (s *station) fetch(ctx context.Context) {
	defer s.fetching.Done()
	link := &s.qp.Link
	link.Lock()
	defer link.Unlock()
	for len(s.wanted) > 0 {
		r, asked := s.wanted[0], len(s.wanted[0].waiting)
		s.wanted[0], s.wanted = nil, s.wanted[1:]
		link.Unlock()
		memory, token, err := s.qp.device.fetchRing(ctx, r.target)
		link.Lock()
		if err != nil {
			s.lose(r, asked, err)
		} else {
			s.install(r, memory, token)
		}
		if s.passTurn(r); len(r.waiting) == 0 && (r.ring == nil || s.routes[r.target] != r) {
			s.forget(r)
		}
	}
	if s.fetchers--; s.fetchers == 0 && s.ended {
		s.ringer.Close()
	}
}

func (d *device) fetchRing(ctx context.Context, to target) (_ *sys.SharedMemory, token uint64, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, verbs.ErrTimeout)
	defer cancel()
	name := ringsName(to.gid)
	if to.seat {
		name = seatName(to.gid, int(to.number))
	}
	conn, err := dial(ctx, name)
	if err != nil {
		return nil, 0, err
	}
	if user, err := sys.LocalUser(conn); err != nil || !to.seat && !d.mayOwn(user, &to.gid) {
		return nil, 0, errors.Join(cmp.Or(err, errImpostor), conn.Close())
	}
	reply, fd, err := inquire(ctx, conn, &hello{helloFields: helloFields{Kind: helloRequest, To: to.number}})
	if err != nil {
		return nil, 0, err
	}
	memory, err := mapExactly(fd, sys.SizeOf[ring]())
	return memory, reply.Nonce, err
}

// lose drops the parcels that were waiting when a fetch began that has failed. The others get another.
func (s *station) lose(r *route, asked int, err error) {
	d := s.qp.device
	_, rejected := errors.AsType[*verbs.RejectError](err)
	switch refused := errors.Is(err, verbs.ErrRefused); {
	case !refused && !rejected:
		d.counters.sendErrors.Add(uint64(asked))
		d.LogAside(slog.LevelInfo, "datagrams dropped", slog.Uint64("qp", uint64(s.qp.Number())), slog.Any("error", err))
	case !r.seat:
		d.counters.misaddressed.Add(uint64(asked))
	case refused && s.routes[r.target] == r:
		s.dismiss(r.gid) // a member has died
	}
	s.release(r, asked)
}

// install gives a route its ring, and sends what has waited.
func (s *station) install(r *route, memory *sys.SharedMemory, token uint64) {
	if s.qp.device.mappedRings.Add(1) > maxMappedRings && s.mapped >= fewRings {
		for _, other := range s.routes { // at random, which no pattern of traffic defeats
			if other.ring != nil {
				s.forget(other)
				break
			}
		}
	}
	s.mapped++
	r.ring, r.memory, r.bell, r.head = sys.View[ring](memory.Bytes()), memory, sys.BellAt(bellName(token)), 0
	first, got, _ := r.ring.claim(len(r.waiting), &r.head)
	for i, p := range r.waiting[:got] {
		position := first + uint64(i)
		c := r.ring.cell(position)
		c.label = p.label
		copy(r.ring.payload(position, p.length), p.payload)
		sys.NoteDeparture()
		sys.Release64(&c.stamp, position+1)
	}
	refused := len(r.waiting) - got
	s.release(r, len(r.waiting))
	s.announce(r, refused)
}

func (s *station) unmap(r *route) {
	if r.ring != nil {
		_ = r.memory.Close() // unmapping a whole mapping can't fail
		r.ring, r.memory = nil, nil
		s.mapped--
		s.qp.device.mappedRings.Add(-1)
	}
}

// forget lets go of a route. If datagrams wait there, its fetcher still sends them.
func (s *station) forget(r *route) {
	if s.unmap(r); s.routes[r.target] == r {
		delete(s.routes, r.target)
		s.last = nil
	}
}

func (s *station) sweepLater() {
	if !s.sweeping {
		s.sweeping = true
		s.sweeper.Reset(sweepEvery)
	}
}

// sweep lets go of what hasn't been used since the last. It takes the link itself.
func (s *station) sweep() {
	s.qp.Link.Lock()
	defer s.qp.Link.Unlock()
	for _, r := range s.routes {
		if !r.used && r.ring != nil {
			s.forget(r)
		}
		r.used = false
	}
	for group, a := range s.audiences {
		if !a.used {
			s.dismiss(group)
		}
		a.used = false
	}
	if s.sweeping = false; len(s.routes)+len(s.audiences) > 0 {
		s.sweepLater()
	}
}

func (s *station) stopSending() soft.Farewell {
	s.sweeper.Stop()
	for _, r := range s.routes {
		s.forget(r)
	}
	for group := range s.audiences {
		s.dismiss(group)
	}
	if s.fetchers == 0 {
		s.ringer.Close()
		return soft.Farewell{}
	}
	return soft.Farewell{Await: func(context.Context) error {
		s.fetching.Wait()
		return nil
	}}
}

// offerRings starts to answer requests for the rings of the device's queue pairs, unless it does.
func (d *device) offerRings() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.rings != nil {
		return nil
	}
	inner, err := net.Listen(network, namePrefix+ringsName(d.gid))
	if err != nil {
		return fmt.Errorf("listen for senders of datagrams: %w", soft.Classify(err))
	}
	d.rings = d.serveRequests(inner, func(r *request) error { return r.giveRing(d.QP(r.hello.To)) })
	return nil
}

// giveRing answers with the ring of a queue pair, which may be nil.
func (r *request) giveRing(qp *soft.QP) error {
	user, err := sys.LocalUser(r.conn)
	if qp == nil || err != nil {
		return errors.Join(err, r.Reject(nil))
	}
	qp.Link.Lock()
	defer qp.Link.Release()
	s, ok := qp.Conn().(*station)
	if !ok {
		return r.Reject(nil)
	}
	in, err := s.inboxFor(user)
	if err == nil {
		reply := hello{helloFields: helloFields{Kind: helloAccept, Nonce: s.token}}
		err = sys.WriteMessage(r.conn, reply.encode(), in.memory.FD()) // the first on a socket never waits
	}
	return errors.Join(err, r.conn.Close())
}
