package cm

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/darter-rdma/darter/internal/wire/cm"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

const (
	ms       = time.Millisecond
	latency  = 100 * time.Microsecond
	patience = 10 * time.Second
	service  = 7174
)

var (
	clientAddr, serverAddr = netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("198.51.100.2")
	serviceAddr            = netip.AddrPortFrom(serverAddr, service)
)

// A network carries messages between managers, in virtual time.
type network struct {
	testing.TB
	random  *rand.Rand
	now     time.Duration
	nodes   []*node
	sockets map[netip.AddrPort]*node
	events  []event // in order

	loss, duplication float64
	jitter            time.Duration
	drop              func(*sent) bool
	noICMP            bool
	log               []*sent
}

type event struct {
	at time.Duration
	do func()
}

type sent struct {
	wire.Message
	at       time.Duration
	from, to netip.AddrPort
}

func newNetwork(t testing.TB, seed uint64) *network {
	return &network{TB: t, random: rand.New(rand.NewPCG(seed, 0)), sockets: map[netip.AddrPort]*node{}}
}

func (n *network) after(d time.Duration, do func()) {
	i, _ := slices.BinarySearchFunc(n.events, n.now+d+1, func(e event, at time.Duration) int { return int(min(max(e.at-at, -1), 1)) })
	n.events = slices.Insert(n.events, i, event{n.now + d, do})
}

func (n *network) upTo(d time.Duration) time.Duration {
	return time.Duration(n.random.Int64N(int64(d) + 1))
}

// run lets d pass.
func (n *network) run(d time.Duration) {
	for end := n.now + d; ; {
		at, due := time.Duration(math.MaxInt64), (*node)(nil)
		for _, node := range n.nodes {
			if deadline, ok := node.Deadline(); ok && deadline < at {
				at, due = deadline, node
			}
		}
		switch {
		case len(n.events) > 0 && n.events[0].at <= min(at, end):
			e := n.events[0]
			n.now, n.events = e.at, n.events[1:]
			e.do()
		case at <= end:
			n.now = at
			due.Tick(at)
		default:
			n.now = end
			return
		}
	}
}

// lose drops the next few messages of a kind.
func (n *network) lose(kind wire.Kind, count int) {
	n.drop = func(s *sent) bool {
		if s.Kind == kind {
			count--
		}
		return s.Kind == kind && count >= 0
	}
}

// take returns the messages since the last call, which must be of these kinds.
func (n *network) take(kinds string) []*sent {
	n.Helper()
	var got []string
	for _, s := range n.log {
		got = append(got, s.Kind.String())
	}
	if strings.Join(got, " ") != kinds {
		n.Fatalf("the messages are %v, want [%s]", got, kinds)
	}
	log := n.log
	n.log = nil
	return log
}

// inject delivers a message that no manager has sent.
func (n *network) inject(from netip.AddrPort, to *node, m wire.Message) {
	n.Helper()
	mad := make([]byte, wire.Size)
	if m.Put(mad); to.Receive(n.now, from, to.addr.Addr(), mad) != nil {
		n.Fatalf("%+v is malformed", m)
	}
	n.run(ms)
}

// A node is a device, and a host that confirms and disconnects at once.
type node struct {
	*Manager[*end]
	net    *network
	addr   netip.AddrPort
	mtu    int
	lastQP uint32
}

// An end is what the host has been told about a connection.
type end struct {
	*Conn[*end]
	node                *node
	own                 Terms
	accepted, confirmed bool
	parting             *wire.Parting
	ending              *Ending
}

func (n *network) node(addr netip.Addr, port uint16) *node {
	var seed [32]byte
	for i := range seed {
		seed[i] = byte(n.random.Uint32())
	}
	d := &node{net: n, addr: netip.AddrPortFrom(addr, port), mtu: ib.MaxMTU, lastQP: 100}
	d.Manager, n.sockets[d.addr], n.nodes = New[*end](d, seed), d, append(n.nodes, d)
	return d
}

func (d *node) Send(_ netip.Addr, to netip.AddrPort, mad []byte) {
	n, s := d.net, &sent{at: d.net.now, from: d.addr, to: to}
	if mad = slices.Clone(mad); s.Parse(mad) != nil {
		n.Fatalf("%x is malformed", mad)
	}
	if n.log = append(n.log, s); n.drop != nil && n.drop(s) {
		return
	}
	for again := true; again; again = n.random.Float64() < n.duplication {
		if n.random.Float64() < n.loss {
			continue
		}
		n.after(latency+n.upTo(n.jitter), func() {
			if peer := n.sockets[to]; peer != nil {
				_ = peer.Receive(n.now, d.addr, to.Addr(), mad)
			} else if !n.noICMP {
				d.Unreachable(n.now, to, true)
			}
		})
	}
}

func (d *node) PathMTU(_, _ netip.Addr) int { return d.mtu }

func (d *node) Accepted(c *Conn[*end]) {
	if c.Owner.accepted {
		d.net.Fatal("a connection is accepted twice")
	}
	c.Owner.accepted = true
	d.net.after(0, func() { d.Confirm(c) })
}

func (d *node) Confirmed(c *Conn[*end]) { c.Owner.confirmed = true }

func (d *node) Leaving(c *Conn[*end], parting wire.Parting) {
	if c.Owner.parting != nil {
		d.net.Fatal("a peer leaves twice")
	}
	c.Owner.parting = &parting
	d.net.after(0, c.Owner.close)
}

// Ended panics if it comes twice, since that finds no Owner.
func (d *node) Ended(c *Conn[*end], ending Ending) { c.Owner.ending = &ending }

func (d *node) newEnd(private string) *end {
	d.lastQP++
	return &end{node: d, own: Terms{QP: d.lastQP, PSN: d.net.random.Uint32N(1 << 24), MaxReads: 8, MaxPeerReads: 8, Private: []byte(private)}}
}

func (d *node) listen(ports wire.ServiceID, backlog int) *Listener[*end] {
	l := &Listener[*end]{Addr: d.addr.Addr(), Service: ports.At(service), Backlog: backlog, Patience: patience, Notify: func() {}}
	d.net.must(d.Listen(l))
	d.net.sockets[netip.AddrPortFrom(l.Addr, service)] = d
	return l
}

func (e *end) dial() *end {
	var err error
	e.Conn, err = e.node.Dial(e.node.net.now, e, e.node.addr, serviceAddr, e.node.mtu, e.own)
	e.node.net.must(err)
	return e
}

func (e *end) resolve() *end {
	var err error
	e.Conn, err = e.node.Resolve(e.node.net.now, e, e.node.addr, serviceAddr, e.own.Private)
	e.node.net.must(err)
	return e
}

// next takes the listener's oldest request.
func (e *end) next(l *Listener[*end]) *end {
	e.node.net.Helper()
	if e.Conn = l.Next(); e.Conn == nil {
		e.node.net.Fatal("no request waits")
	}
	e.Owner = e
	return e
}

func (e *end) accept() *end {
	e.node.net.must(e.node.Accept(e.node.net.now, e.Conn, e.own))
	return e
}

func (e *end) farewell() wire.Parting { return wire.Parting{Expected: e.own.PSN, Known: true} }

func (e *end) close() { e.node.Close(e.node.net.now, e.Conn, e.farewell(), patience) }

func (e *end) wantEnded(cause Cause) {
	e.node.net.Helper()
	if e.ending == nil || e.ending.Cause != cause {
		e.node.net.Fatalf("the ending is %+v, want the cause %d", e.ending, cause)
	}
}

func (n *network) must(err error) {
	if n.Helper(); err != nil {
		n.Fatal(err)
	}
}

func (n *network) require(ok bool, format string, args ...any) {
	if n.Helper(); !ok {
		n.Fatalf(format, args...)
	}
}

// wantEmpty checks that nothing is left once time-wait is over.
func (n *network) wantEmpty() {
	n.Helper()
	n.run(timeWait + time.Second)
	for _, d := range n.nodes {
		d.Tick(n.now)
		sizes := [...]int{len(d.byID), len(d.byRequest), len(d.byQP), d.timers.Len(), len(d.lingering)}
		n.require(sizes == [5]int{}, "%v has tables of the sizes %v", d.addr, sizes)
	}
}

// A pair is a client on a port of its own, and a listener on the standard one.
type pair struct {
	*network
	client, server *node
	listener       *Listener[*end]
}

func newPair(t testing.TB) pair {
	n := newNetwork(t, 1)
	p := pair{network: n, client: n.node(clientAddr, 40000), server: n.node(serverAddr, ib.Port)}
	p.listener = p.server.listen(wire.ConnectedPorts, 4)
	return p
}

// request returns the ends of a request that has just arrived.
func (p pair) request() (client, server *end) {
	client = p.client.newEnd("hello").dial()
	p.run(ms)
	return client, p.server.newEnd("welcome").next(p.listener)
}

func (p pair) connect() (client, server *end) {
	client, server = p.request()
	server.accept()
	p.run(ms)
	p.take("REQ REP RTU")
	return client, server
}
