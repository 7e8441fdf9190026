package promote_test

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/sim"
	"github.com/darter-rdma/darter/internal/wire/message"
)

const halfLife = time.Second

// A cluster is a node that reviews its peers as package darter does. Its switches and theirs have a
// perfect network, and the peers agree to everything unless they are told not to.
type cluster struct {
	*sim.World
	t      *testing.T
	policy promote.Policy
	peers  []*peer
	cases  []promote.Case[*peer]

	budget, placed, moves int
	// traffic is called a hundred times in each half-life.
	traffic func()
}

type peer struct {
	near, far  stub
	account    promote.Account
	operations uint64
	placed     bool

	refuses, exposed bool
	proposed         []time.Duration // promotions, by the node
	declined         int             // invitations
}

// A stub is one end of a peer, and implements promote.Host.
type stub struct {
	promote.Switch
	cluster *cluster
	peer    *peer
	other   *stub
}

func newCluster(t *testing.T, w *sim.World, peers, budget int) *cluster {
	c := &cluster{World: w, t: t, policy: promote.Policy{HalfLife: halfLife}, budget: budget, traffic: func() {}}
	for i := range peers {
		p := new(peer)
		p.near, p.far = stub{cluster: c, peer: p, other: &p.far}, stub{cluster: c, peer: p, other: &p.near}
		p.near.Leads, p.far.Leads = i%2 == 0, i%2 == 1
		c.peers = append(c.peers, p)
	}
	c.every(halfLife/100, func() { c.traffic() })
	c.every(c.policy.Interval(), c.review)
	return c
}

func (c *cluster) every(period time.Duration, f func()) {
	c.After(period, func() {
		f()
		c.every(period, f)
	})
}

// setRates gives the first peers so many operations in each half-life, at random times.
func (c *cluster) setRates(rates ...float64) {
	c.traffic = func() {
		for i, rate := range rates {
			c.peers[i].operations += uint64(rate/100*2*c.Float64() + c.Float64())
		}
	}
}

func (c *cluster) review() {
	c.cases = c.cases[:0]
	for _, p := range c.peers {
		c.policy.Count(&p.account, c.Now(), p.operations)
		c.cases = promote.Consider(c.cases, c.policy, p, &p.account, &p.near.Switch)
	}
	promote.Review(c.cases, c.budget-c.placed)
	for _, verdict := range c.cases {
		if verdict.Verdict != promote.Keep {
			c.obey(verdict.Peer, verdict.Verdict)
		}
	}
	if c.placed > c.budget {
		c.t.Fatalf("%d places are taken, of %d", c.placed, c.budget)
	}
}

func (c *cluster) obey(p *peer, verdict promote.Verdict) {
	s := &p.near
	switch {
	case !s.Invited() && (!s.Steady() || verdict == promote.Decline):
		c.t.Fatalf("the verdict on %+v is %d", s.Switch, verdict)
	case verdict == promote.Decline:
		p.declined++
		s.Decline(s)
		return
	case !s.Dedicated():
		p.placed, c.placed, p.proposed = true, c.placed+1, append(p.proposed, c.Now())
	}
	c.policy.Moving(&p.account, c.Now())
	s.propose()
}

// expect checks which peers have dedicated connections: a D for each that has, and a dash for the others.
func (c *cluster) expect(want string) {
	c.t.Helper()
	got := ""
	for _, p := range c.peers {
		got += map[bool]string{true: "D", false: "-"}[p.near.Dedicated()]
	}
	if got != want {
		c.t.Fatalf("after %v the peers are %s, want %s", c.Now()-sim.Start, got, want)
	}
}

func (s *stub) propose() {
	s.Propose()
	s.Step(s)
}

func (s *stub) soon(f func()) {
	s.cluster.After(ms, func() {
		f()
		s.Step(s)
	})
}

func (s *stub) Tell(kind message.Kind) { s.other.soon(func() { s.other.take(kind) }) }

func (s *stub) take(kind message.Kind) {
	c, p, steady := s.cluster, s.peer, s.Steady()
	if err := s.Take(s, kind); err != nil {
		c.t.Fatalf("kind %d for %+v: %v", kind, s.Switch, err)
	}
	switch {
	case s == &p.near && steady && kind == message.Demote:
		c.policy.Dismissed(&p.account, c.Now())
	case s == &p.near && steady:
		c.policy.Moving(&p.account, c.Now())
	case s == &p.near || !s.Invited():
	case p.refuses:
		s.Decline(s)
	default:
		s.Propose()
	}
}

func (s *stub) Connect()      { s.soon(func() { s.Connected(s, true) }) }
func (s *stub) Exposed() bool { return s.peer.exposed }
func (*stub) Drained() bool   { return true }

func (s *stub) SendSwitch() bool {
	s.Tell(message.Switch)
	return true
}

func (s *stub) Swap() bool {
	s.soon(func() {
		if !s.Leads {
			s.SendSwitch()
		}
		if c := s.cluster; s == &s.peer.near {
			c.moves++
			c.policy.Moved(&s.peer.account, c.Now())
		}
		s.Swapped(s)
	})
	return true
}

func (s *stub) Abandoned() {
	if c := s.cluster; s == &s.peer.near {
		c.policy.Failed(&s.peer.account, c.Now())
	}
	s.Resumed()
}

func (s *stub) Resumed() {
	if p := s.peer; s == &p.near && p.placed && !s.Dedicated() {
		p.placed = false
		s.cluster.placed--
	}
}
