//go:build linux

package shm

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A post is a datagram queue pair that is ready, on a device of its own. Its datagrams are numbers.
type post struct {
	host
	t       testing.TB
	ctx     context.Context
	cq      *verbs.CQ
	qp      *verbs.QP
	inbox   *verbs.MR
	address verbs.QPAddress
}

const places, receiveSize = 2 * cellCount, 64

func newPost(t testing.TB) *post { return newHost(t, Options{}).newPost(t, places) }

func (h host) newPost(t testing.TB, receives int) *post {
	t.Helper()
	p := &post{host: h, t: t, ctx: rig.Context(t), inbox: h.Heap(receives * receiveSize)}
	var err error
	p.cq, err = h.Device.NewCQ(verbs.CQOptions{Depth: receives})
	rig.Check(t, err)
	rig.CloseAtEnd(t, p.cq)
	p.qp, err = h.PD.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: p.cq, RecvDepth: receives})
	rig.Check(t, err)
	rig.CloseAtEnd(t, p.qp)
	p.address, err = p.qp.Address()
	rig.Check(t, err, p.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToReceive}, verbs.AttrState),
		p.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState))
	for i := range receives {
		p.offer(uint64(i))
	}
	return p
}

func (p *post) offer(id uint64) {
	_, err := p.qp.PostRecv([]verbs.RecvRequest{{ID: id, Local: []verbs.Piece{p.inbox.Slice(int(id)*receiveSize, receiveSize)}}})
	rig.Check(p.t, err)
}

func (p *post) destination(a verbs.QPAddress) verbs.Destination {
	ah, err := p.PD.NewAH(a.Path())
	rig.Check(p.t, err)
	rig.CloseAtEnd(p.t, ah)
	return verbs.Destination{AH: ah, QPN: a.QPN, QKey: verbs.OwnQKey}
}

func (p *post) send(to verbs.Destination, value uint64) {
	p.t.Helper()
	_, err := p.qp.PostSend([]verbs.SendRequest{{Flags: verbs.Unsignalled, Inline: binary.NativeEndian.AppendUint64(nil, value), To: to}})
	rig.Check(p.t, err)
}

func (p *post) value(c verbs.Completion) uint64 {
	p.t.Helper()
	if c.Status != verbs.StatusSuccess {
		p.t.Fatalf("a receive ended with %q: %v", c.Status, p.qp.Err())
	}
	defer p.offer(c.ID)
	return binary.NativeEndian.Uint64(p.inbox.Bytes()[c.ID*receiveSize+verbs.GRHSize:])
}

func (p *post) next() uint64 {
	p.t.Helper()
	var one [1]verbs.Completion
	_, err := p.cq.Wait(p.ctx, one[:])
	rig.Check(p.t, err)
	return p.value(one[0])
}

func (p *post) expect(want uint64) {
	p.t.Helper()
	if got := p.next(); got != want {
		p.t.Fatalf("got datagram %d, want %d", got, want)
	}
}

// reach repeats a datagram until it arrives.
func (p *post) reach(receiver *post, to verbs.Destination, value uint64) {
	p.t.Helper()
	var one [1]verbs.Completion
	rig.Eventually(p.t, "a datagram arrives", func() bool {
		p.send(to, value)
		for {
			n, err := receiver.cq.Poll(one[:])
			if rig.Check(p.t, err); n == 0 || receiver.value(one[0]) == value {
				return n > 0
			}
		}
	})
}

func (p *post) count(name string) uint64 { return p.device.Counters()[name] }

// inside runs f, during which the station does nothing and is f's.
func (p *post) inside(f func(*station)) {
	qp := p.device.QP(p.qp.Number())
	qp.Link.Lock()
	defer qp.Link.Unlock()
	f(qp.Conn().(*station))
}

// borrowRing maps the ring as another sender would.
func (p *post) borrowRing() (*ring, []byte) {
	memory, _, err := p.device.fetchRing(p.ctx, target{gid: p.address.GID, number: p.address.QPN})
	rig.Check(p.t, err)
	rig.CloseAtEnd(p.t, memory)
	return sys.View[ring](memory.Bytes()), memory.Bytes()
}

func mappedRings(t *testing.T) int {
	return strings.Count(rig.ProcFile(t, os.Getpid(), "maps"), "memfd:darter-datagrams")
}

func TestSendersKeepTheirOrder(t *testing.T) {
	const senders, each = 4, cellCount / 4
	receiver := newPost(t)
	for i := range uint64(senders) {
		p := newPost(t)
		to, done := p.destination(receiver.address), make(chan struct{})
		defer func() { <-done }()
		go func() {
			defer close(done)
			for j := range uint64(each) {
				p.send(to, j*senders+i)
			}
		}()
	}
	var next [senders]uint64
	for range senders * each {
		value := receiver.next()
		if i := value % senders; value/senders != next[i] {
			t.Fatalf("got datagram %d of sender %d, want %d", value/senders, i, next[i])
		}
		next[value%senders]++
	}
}

func TestFullRingDropsAndCounts(t *testing.T) {
	sender, receiver := newPost(t), newPost(t)
	to := sender.destination(receiver.address)
	sender.send(to, 0)
	receiver.expect(0)
	receiver.inside(func(*station) {
		for i := range uint64(cellCount + 5) {
			sender.send(to, i)
		}
	})
	for i := range uint64(cellCount) {
		receiver.expect(i)
	}
	if got := sender.count("dropped_no_room"); got != 5 {
		t.Errorf("%d datagrams count as dropped, want 5", got)
	}
}

// A sender that stops between claiming a cell and stamping it must hold up a sleeping receiver only
// briefly, and spoil nothing when it goes on.
func TestSenderStopsInMidDatagram(t *testing.T) {
	sender, receiver := newPost(t), newPost(t)
	to := sender.destination(receiver.address)
	frozen, _ := receiver.borrowRing()
	position, _, _ := frozen.claim(1, new(uint64))
	rig.WantIdle(t, "with a cell that holds up nobody")

	sender.send(to, 1)
	receiver.expect(1)
	receiver.inside(func(*station) {
		sender.send(to, 2)
		rig.Fill(frozen.cell(position).body[:], 0xee)
		frozen.cell(position).stamp.Store(position + 1)
	})
	receiver.expect(2)
	if got := receiver.count("rings_retired"); got != 1 {
		t.Errorf("%d rings were retired, want 1", got)
	}
	rig.WantIdle(t, "after a stall")
}

func TestScribbledRing(t *testing.T) {
	sender, receiver := newPost(t), newPost(t)
	to, random := sender.destination(receiver.address), rand.New(rand.NewPCG(1, 2))
	for round := range uint64(40) {
		r, raw := receiver.borrowRing()
		switch tail := r.tail.Load(); round % 8 {
		case 0:
			r.tail.Store(random.Uint64())
		case 1:
			r.tail.Store(tail - 1 - random.Uint64N(3))
		case 2:
			r.head.Store(random.Uint64())
		case 3:
			r.nap.Store(random.Uint64N(2) * awake)
		case 4:
			clear(raw[:os.Getpagesize()])
		default: // cells that pass for datagrams, but for one field
			first, got, _ := r.claim(8, new(uint64))
			for position := first; position < first+uint64(got); position++ {
				c := r.cell(position)
				c.label = label{from: sender.address.GID, to: receiver.address.GID, qkey: receiver.qp.Query().QKey}
				at := int(sys.Address(c.body[:]) - sys.Address(raw))
				raw[at-1-random.IntN(sys.SizeOf[label]())] = byte(random.Uint32())
				if position == first {
					c.length = datagramSize + 1
				}
				c.stamp.Store(position + 1)
			}
		}
		sender.reach(receiver, to, 1<<32+round)
	}
	if receiver.count("dropped_malformed") == 0 || receiver.count("rings_retired") == 0 {
		t.Errorf("the counters show too little: %v", receiver.device.Counters())
	}
}

// FuzzRing has a sender leave a cell of its own making, and then flip bytes of the ring's counts and of the cells around it.
func FuzzRing(f *testing.F) {
	f.Add([]byte{}, []byte{})
	f.Add([]byte{45: 0x10}, []byte{0, 0, 1, 1, 7, 0x80, 2, 0, 0xff, 3, 0, 1, 4, 52, 1})
	sender, receiver := newPost(f), newPost(f)
	to, qkey, value := sender.destination(receiver.address), receiver.qp.Query().QKey, uint64(1<<32)
	f.Fuzz(func(t *testing.T, flaws, script []byte) {
		sender.t, receiver.t, receiver.ctx = t, t, rig.Context(t)
		r, raw := receiver.borrowRing()
		receiver.inside(func(*station) {
			position, _, _ := r.claim(1, new(uint64))
			c := r.cell(position)
			c.label = label{from: sender.address.GID, to: receiver.address.GID, qkey: qkey}
			c.stamp.Store(position + 1)
			cellAt := int(sys.Address(c.body[:])-sys.Address(raw)) - sys.SizeOf[label]() - 8
			for i, flaw := range flaws[:min(len(flaws), sys.SizeOf[label]())] {
				raw[cellAt+8+i] ^= flaw
			}
			for places := []int{0, stride, 2 * stride, cellAt, cellAt + sys.SizeOf[cell]()}; len(script) >= 3; script = script[3:] {
				raw[places[int(script[0])%len(places)]+int(script[1])] ^= script[2]
			}
		})
		value++
		sender.reach(receiver, to, value)
	})
}

func playEcho(t *testing.T) func(*rig.Pipe) {
	return func(parent *rig.Pipe) {
		p := newPost(t)
		to := p.destination(rig.Hear[verbs.QPAddress](parent))
		rig.Tell(parent, p.address)
		p.send(to, p.next()+1)
		parent.Linger()
	}
}

func (p *post) meet(child *rig.Process) verbs.Destination {
	rig.Tell(child.Pipe, p.address)
	return p.destination(rig.Hear[verbs.QPAddress](child.Pipe))
}

func TestUsersHaveRingsOfTheirOwn(t *testing.T) {
	echo := rig.Declare(t, "echo", playEcho(t))
	other := rig.OtherUser(t)
	p := newPost(t)
	for i, options := range [][]rig.Option{nil, {other}, nil, {other}} {
		p.send(p.meet(echo.Start(options...)), uint64(i))
		p.expect(uint64(i) + 1)
	}
	p.inside(func(s *station) {
		if len(s.inboxes) != 2 || s.inboxes[0].taken != 2 || s.inboxes[1].taken != 2 {
			t.Errorf("got %d rings, want one for each user, with its two datagrams", len(s.inboxes))
		}
	})
}

func TestFrozenOrDeadReceiverHoldsUpNobody(t *testing.T) {
	echo := rig.Declare(t, "echo", playEcho(t))
	p, child := newPost(t), echo.Start()
	to, self := p.meet(child), p.destination(p.address)
	child.Freeze()
	p.send(to, 10)
	p.send(self, 20)
	p.expect(20)
	child.Thaw()
	p.expect(11)

	child.Kill()
	rig.Eventually(t, "the dead receiver's ring is unmapped", func() bool {
		for range cellCount / 8 {
			p.send(to, 30)
		}
		return mappedRings(t) == 2 // its own, from both ends
	})
	p.reach(p, self, 40)
}

func TestPeersCostNoDescriptors(t *testing.T) {
	const peers = 3 * fewRings
	sender, far := newPost(t), newHost(t, Options{})
	sender.device.mappedRings.Add(maxMappedRings) // as if its other queue pairs had them
	var receivers []*post
	for range peers {
		receivers = append(receivers, far.newPost(t, 2))
		receivers[len(receivers)-1].borrowRing()
	}
	rig.LeaksNothing(t, func() {
		before := mappedRings(t)
		for i, receiver := range receivers {
			sender.send(sender.destination(receiver.address), uint64(i))
		}
		for i, receiver := range receivers {
			receiver.expect(uint64(i))
		}
		var s *station
		sender.inside(func(inner *station) { s = inner })
		if got := mappedRings(t) - before; got != fewRings {
			t.Errorf("%d rings are mapped, want %d", got, fewRings)
		}
		s.sweep()
		s.sweep()
	})
}

func someGroup() verbs.QPAddress {
	return verbs.QPAddress{GID: netip.AddrFrom16([16]byte(append([]byte{0xff, 0x12}, rig.Pattern(rand.Uint64(), 14)...))).As16(), QPN: verbs.MulticastQPN}
}

func TestSeatOfADeadMember(t *testing.T) {
	member := rig.Declare(t, "member", func(parent *rig.Pipe) {
		p := newPost(t)
		rig.Check(t, p.qp.Attach(rig.Hear[verbs.GID](parent)))
		parent.Signal()
		rig.Tell(parent, p.next())
		parent.Linger()
	})
	p, group := newPost(t), someGroup()
	to := p.destination(group)
	for life := range uint64(3) {
		child := member.Start()
		rig.Tell(child.Pipe, group.GID)
		child.Await()
		if p.send(to, life); rig.Hear[uint64](child.Pipe) != life {
			t.Fatal("the member got another datagram")
		}
		child.Kill()
	}
}

func TestDatagramsLeakNothing(t *testing.T) {
	rig.LeaksNothing(t, func() {
		t.Run("use", func(t *testing.T) {
			a, b, group := newPost(t), newPost(t), someGroup()
			rig.Check(t, errors.Join(a.qp.Attach(group.GID), b.qp.Attach(group.GID)))
			a.send(a.destination(group), 1)
			a.expect(1)
			b.expect(1)
			b.send(b.destination(verbs.QPAddress{GID: verbs.GID{0xfe, 0x80}, QPN: 2}), 2)
			b.send(b.destination(a.address), 3) // which is still fetching at the end
		})
	})
}

// benchDatagrams has one device send batches to another, which answers each with one datagram.
func benchDatagrams(b *testing.B, batch, window int) {
	sender, receiver := newPost(b), newPost(b)
	play := func(p, peer *post, sends, awaits, ahead int) {
		requests := make([]verbs.SendRequest, sends)
		for i, to := 0, p.destination(peer.address); i < sends; i++ {
			requests[i] = verbs.SendRequest{Flags: verbs.Unsignalled, Inline: make([]byte, 8), To: to}
		}
		done, receives := make([]verbs.Completion, awaits), make([]verbs.RecvRequest, awaits)
		for i := range receives {
			receives[i].Local = []verbs.Piece{p.inbox.Slice(i*receiveSize, receiveSize)}
		}
		rounds := (b.N + batch - 1) / batch
		for round := -ahead; round < rounds; round++ {
			for got := 0; got < awaits && round >= 0; {
				n, err := p.cq.Wait(p.ctx, done[got:])
				if got += n; err != nil {
					b.Error(err)
					return
				}
			}
			if round+ahead < rounds {
				_, _ = p.qp.PostSend(requests) // a failure ends the peer's wait
			}
			_, _ = p.qp.PostRecv(receives) // at first the queue is full
		}
	}
	finished := make(chan struct{})
	b.ResetTimer()
	go func() {
		defer close(finished)
		play(receiver, sender, 1, batch, 0)
	}()
	play(sender, receiver, batch, 1, window)
	<-finished
}

func BenchmarkDatagramRoundTrip(b *testing.B) { benchDatagrams(b, 1, 1) }

func BenchmarkDatagramRate(b *testing.B) { benchDatagrams(b, 32, 16) }
