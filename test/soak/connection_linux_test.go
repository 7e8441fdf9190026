package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A connection carries one visit, or many if it is kept. The end that has dialled leads: it begins a visit
// with its number, and each step of a lane with a cue. The other follows, and answers each cue when it is done.
type connection struct {
	*member
	peer    *darter.Peer
	leads   bool
	partner int     // guarded by the member, until the first visit
	opened  instant // when this end got the peer
	since   instant // from when a fault may have touched it

	ended            context.Context // for the calls that don't end with the peer
	visiting, hungUp atomic.Bool
	doing            [lanes]atomic.Pointer[step]
}

const lanes = 2

// Other tags are those of steps, which have their top bit set.
const (
	tagVisit = iota
	tagCue   // and one more for each further lane
)

// A cue names an exercise, or with a seed of zero ends the lane.
type cue struct{ Exercise, Seed uint64 }

var errDetour = errors.New("the peer doesn't begin on the shared transport")

var dialErrors = []error{darter.ErrRefused, darter.ErrTimeout, darter.ErrDisconnected, darter.ErrTransport, context.DeadlineExceeded, errDetour}

func keeps(a, b int) bool { return a < spared && b < spared && b != unknown }

func (c *connection) kept() bool { return keeps(c.Number, c.partner) }

func (m *member) keepDialling(partner int) {
	random := rand.New(rand.NewPCG(m.LifeSeed, uint64(partner)))
	for ; m.life.Err() == nil; time.Sleep(tick) {
		release := m.occupy()
		var c *connection
		if o := m.orders.Load(); o.Proof > 0 && (!o.Quiet || keeps(m.Number, partner)) {
			c = m.dial(partner)
		}
		if release(); c != nil {
			c.run(func() error { return c.lead(random) })
		}
	}
}

func (m *member) dial(partner int) *connection {
	ctx, cancel := context.WithTimeout(m.life, rig.Patience)
	defer cancel()
	since := now()
	peer, err := m.node.Dial(ctx, address(m.Over, partner, peerPort))
	if err == nil {
		switch route := peer.Route(); {
		case m.Over == shared && route.Transport != "emulated":
			err = errors.Join(fmt.Errorf("%w: %v", errDetour, route.Skipped), peer.Close())
		case m.Over != shared && route.Transport != string(m.Over):
			m.fail("the route is %+v", route)
		}
	}
	if err != nil {
		m.report(incident{Partner: partner, Connection: span{From: since}, Dialling: true}, "dial", err, dialErrors...)
		return nil
	}
	return m.enrol(&connection{peer: peer, leads: true, partner: partner, since: since})
}

func (m *member) acceptPeers(ln *darter.Listener) {
	for {
		peer, err := ln.Accept(m.life)
		if err != nil {
			m.report(incident{}, "accept", err)
			return
		}
		c := m.enrol(&connection{peer: peer, partner: unknown, since: now() - silence}) // the dial began earlier
		m.workers.Go(func() { c.run(c.follow) })
	}
}

func (m *member) enrol(c *connection) *connection {
	m.mu.Lock()
	defer m.mu.Unlock()
	c.member, c.opened = m, now()
	m.connections[c] = struct{}{}
	return c
}

func (c *connection) run(visit func() error) {
	ended, end := context.WithCancel(context.Background())
	c.ended = ended
	go func() {
		<-c.peer.Done()
		end()
	}()
	for visit() == nil && c.kept() && c.life.Err() == nil {
		c.since = now() - silence
	}
	c.close()
	<-ended.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.connections, c)
}

func (c *connection) close() {
	if err := c.peer.Close(); err != nil {
		c.mu.Lock()
		i := incident{Partner: c.partner, Connection: span{From: c.opened - silence}}
		c.mu.Unlock()
		c.report(i, "close", err, darter.ErrTimeout, darter.ErrDisconnected)
	}
}

// failed reports an error of a call on the peer, if there is one, and returns it.
func (c *connection) failed(what any, err error) error {
	if err == nil {
		return nil
	}
	kinds := []error{darter.ErrDisconnected}
	if c.hungUp.Load() {
		kinds = append(kinds, darter.ErrClosed)
	}
	c.report(incident{Partner: c.partner, Connection: span{From: c.since}, Dialling: c.partner == unknown}, what, err, kinds...)
	if c.peer.Err() == nil && c.life.Err() == nil {
		c.fail("%v: the error is %q, but the peer has none", what, err)
	}
	return err
}

// doze sleeps briefly, and returns the peer's error.
func (c *connection) doze() error {
	select {
	case <-c.peer.Done():
	case <-time.After(tick/2 + rand.N(tick)):
	}
	return c.peer.Err()
}

func (c *connection) lead(random *rand.Rand) error {
	for c.visiting.Store(true); c.kept() && c.orders.Load().Quiet; c.visiting.Store(true) {
		if c.visiting.Store(false); c.doze() != nil {
			return c.failed("rest", c.peer.Err())
		}
	}
	defer c.visiting.Store(false)
	if err := c.failed("begin a visit", tell(c.peer, tagVisit, int64(c.Number))); err != nil {
		return err
	}
	seed, steps := random.Uint64(), 1<<random.IntN(10)
	var over atomic.Bool
	return c.inLanes(func(lane int, arena *memory) error {
		return c.leadLane(lane, arena, rand.New(rand.NewPCG(seed, uint64(lane))), steps, &over)
	})
}

func (c *connection) follow() error {
	partner, err := hear[int64](c.peer, tagVisit)
	if err != nil {
		return c.failed("await a visit", err)
	}
	c.visiting.Store(true)
	defer c.visiting.Store(false)
	c.mu.Lock()
	c.partner = int(partner)
	c.mu.Unlock()
	return c.inLanes(c.followLane)
}

// inLanes waits for all lanes. After an error in one, the others must end by themselves.
func (c *connection) inLanes(run func(lane int, arena *memory) error) error {
	var errs [lanes]error
	var running sync.WaitGroup
	for lane := range lanes {
		running.Go(func() {
			arena := &memory{member: c.member, purpose: "a lane"}
			errs[lane] = run(lane, arena)
			arena.retire(errs[lane])
		})
	}
	running.Wait()
	return errors.Join(errs[:]...)
}

// leadLane goes on until any lane has made its steps.
func (c *connection) leadLane(lane int, arena *memory, random *rand.Rand, steps int, over *atomic.Bool) error {
	do := func(exercise int, seed uint64) error {
		next, tag := cue{uint64(exercise), seed | 1<<63}, uint64(tagCue+lane)
		if err := c.failed("cue", tell(c.peer, tag, next)); err != nil {
			return err
		}
		return c.perform(lane, arena, next, func() error { return errorOf(c.peer.Recv(context.Background(), tag, nil)) })
	}
	var err error
	for burst := 0; err == nil && !over.Load(); {
		switch o := c.orders.Load(); {
		case o.Quiet || steps == 0:
			over.Store(true)
		case lane == 0 && c.proved[c.partner].Load() < int64(o.Proof): // which leaves the lane's own sequence alone
			err = c.prove(o.Proof, do)
		case burst > 0 || o.Rush.has(c.Number) || o.Rush.has(c.partner):
			err, burst = do(random.IntN(len(exercises)), random.Uint64()), max(0, burst-1)
			steps--
		default:
			if err = c.failed("pause", c.doze()); c.pace.balance() > 0 && rand.IntN(8) == 0 {
				burst = 1 << rand.IntN(4)
			}
		}
	}
	if err != nil {
		return err
	}
	// The peer is closed right after this, which must not lose it.
	return c.failed("end a lane", tell(c.peer, uint64(tagCue+lane), cue{}))
}

// prove shows that the pair works, by messages, accesses, and one of the other exercises in turn. The first
// proof also has the nodes make the listeners and devices that they make at first need.
func (c *connection) prove(proof int, do func(exercise int, seed uint64) error) error {
	random := rand.NewPCG(c.LifeSeed, uint64(proof*members+c.partner))
	plan := []int{ofMessages, ofAccesses, ofStream + (proof+c.Number+c.partner)%(len(exercises)-ofStream)}
	first := proof == 1 && min(c.Number, c.partner) < elders
	if first {
		plan = append(plan, ofStream)
	}
	for _, exercise := range plan {
		if err := do(exercise, random.Uint64()); err != nil {
			return err
		}
	}
	for first && c.Over == shared && c.peer.Stats().Promotions == 0 {
		if err := do(ofChatter, random.Uint64()); err != nil {
			return err
		}
		if err := c.failed("pause", c.doze()); err != nil {
			return err
		}
	}
	c.proved[c.partner].Store(int64(proof))
	return nil
}

func (c *connection) followLane(lane int, arena *memory) error {
	for tag := uint64(tagCue + lane); ; {
		next, err := hear[cue](c.peer, tag)
		if err != nil || next.Seed == 0 {
			return c.failed("await a cue", err)
		}
		if err := c.perform(lane, arena, next, func() error { return c.peer.Send(context.Background(), tag, nil) }); err != nil {
			return err
		}
	}
}

// tell sends a value of a fixed size.
func tell[T any](peer *darter.Peer, tag uint64, value T) error {
	b, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		return err
	}
	return peer.Send(context.Background(), tag, b)
}

func hear[T any](peer *darter.Peer, tag uint64) (value T, err error) {
	b := make([]byte, binary.Size(value))
	message, err := peer.Recv(context.Background(), tag, b)
	if err == nil {
		_, err = binary.Decode(b[:message.Len], binary.LittleEndian, &value)
	}
	return value, err
}

func errorOf[T any](_ T, err error) error { return err }
