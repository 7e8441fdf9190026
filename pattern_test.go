package darter_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/layout/layouttest"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/pattern"
)

// A selection is a pattern, which may be nil, with its buffer and the offset of each of its bytes.
type selection struct {
	pattern *pattern.Pattern
	offsets []int
	buf     []byte
}

// A dealer makes random selections from one buffer of each kind, which peers may reach.
type dealer struct {
	random   *rand.Rand
	memories [2][]byte
	keys     [2]darter.Key
}

func newDealer(t *testing.T, e end, random *rand.Rand, plain []byte) *dealer {
	d := &dealer{random: random, memories: [2][]byte{plain, e.buffer(t, len(plain), true)}}
	for i := range d.memories {
		d.keys[i] = e.grant(t, d.memories[i], everyRight).Key()
	}
	return d
}

func (d *dealer) deal(size int, sink bool) (s selection, at darter.Location) {
	extent := size
	if d.random.IntN(4) > 0 {
		s.pattern, s.offsets = layouttest.Random(d.random, size, sink)
		extent = s.pattern.Extent() + 8
	} else {
		s.pattern, s.offsets = nil, layouttest.Offsets(pattern.Contiguous{Len: size})
	}
	kind, start := d.random.IntN(2), d.random.IntN(64)
	s.buf = d.memories[kind][start:][:extent]
	copy(s.buf, rig.Pattern(d.random.Uint64(), extent))
	return s, d.keys[kind].At(start)
}

// after returns what dst is to hold after a transfer from src.
func (dst selection) after(src selection) []byte {
	want := bytes.Clone(dst.buf)
	for i, at := range dst.offsets {
		want[at] = src.buf[src.offsets[i]]
	}
	return want
}

// A patternedMove is one way to move bytes from a's selection to b's, or the other way if it gets.
type patternedMove struct {
	name string
	gets bool
	run  func(m *meter, ofA, ofB selection, at darter.Location)
}

func (m *meter) sendAside(s selection) (wait func()) {
	return aside(m.t, func() error { return m.a.SendPattern(m.ctx, 1, s.buf, s.pattern) })
}

func (m *meter) receivedAll(s selection) func(darter.Message, error) {
	return func(msg darter.Message, err error) {
		if m.check(err); err == nil && msg.Len != len(s.offsets) {
			m.fail(fmt.Errorf("received %d bytes", msg.Len))
		}
	}
}

var patternedMoves = []patternedMove{
	{"put", false, func(m *meter, a, b selection, at darter.Location) {
		m.check(m.a.PutPattern(m.ctx, at, b.pattern, a.buf, a.pattern))
	}},
	{"put-notify", false, func(m *meter, a, b selection, at darter.Location) {
		m.check(m.a.PutNotifyPattern(m.ctx, at, b.pattern, a.buf, a.pattern, 1))
		m.received(m.b.Recv(m.ctx, 1, nil))
	}},
	{"queue-put", false, func(m *meter, a, b selection, at darter.Location) {
		m.check(m.qa.PutPattern(0, m.a.Peer, at, b.pattern, a.buf, a.pattern))
		m.check(m.qa.Flush(0, m.a.Peer))
		m.await(m.qa, 2)
	}},
	{"queue-put-notify", false, func(m *meter, a, b selection, at darter.Location) {
		m.check(m.qa.PutNotifyPattern(0, m.a.Peer, at, b.pattern, a.buf, a.pattern, 1))
		m.await(m.qa, 1)
		m.received(m.b.Recv(m.ctx, 1, nil))
	}},
	{"get", true, func(m *meter, a, b selection, at darter.Location) {
		m.check(m.a.GetPattern(m.ctx, a.buf, a.pattern, at, b.pattern))
	}},
	{"queue-get", true, func(m *meter, a, b selection, at darter.Location) {
		m.check(m.qa.GetPattern(0, m.a.Peer, a.buf, a.pattern, at, b.pattern))
		m.await(m.qa, 1)
	}},
	{"send", false, func(m *meter, a, b selection, _ darter.Location) {
		defer m.sendAside(a)()
		m.receivedAll(b)(m.b.RecvPattern(m.ctx, 1, b.buf, b.pattern))
	}},
	{"send-to-any", false, func(m *meter, a, b selection, _ darter.Location) {
		defer m.sendAside(a)()
		m.receivedAll(b)(m.b.node.RecvPattern(m.ctx, darter.Match{Tag: 1}, b.buf, b.pattern))
	}},
	{"send-expected", false, func(m *meter, a, b selection, _ darter.Location) {
		m.check(m.qb.RecvPattern(0, darter.Match{Peer: m.b.Peer, Tag: 1}, b.buf, b.pattern))
		m.qb.Submit()
		m.check(m.qa.SendPattern(0, m.a.Peer, 1, a.buf, a.pattern))
		m.qa.Submit()
		m.await(m.qb, 1)
		m.await(m.qa, 1)
	}},
	{"send-unexpected", false, func(m *meter, a, b selection, _ darter.Location) {
		m.check(m.qa.SendPattern(0, m.a.Peer, 1, a.buf, a.pattern))
		m.check(m.qa.Send(0, m.a.Peer, barrierTag, nil))
		m.qa.Submit()
		m.awaitTurn(m.b)
		m.receivedAll(b)(m.b.RecvPattern(m.ctx, 1, b.buf, b.pattern))
		m.await(m.qa, 2)
	}},
	{"send-claimed", false, func(m *meter, a, b selection, _ darter.Location) {
		defer m.sendAside(a)()
		claim, err := m.b.node.Probe(m.ctx, darter.Match{Tag: 1})
		if m.check(err); err == nil {
			m.receivedAll(b)(claim.RecvPattern(m.ctx, b.buf, b.pattern))
		}
	}},
}

func TestPatternedTransfersEqualTheReference(t *testing.T) {
	const largest = chunk + chunk/8
	var seed atomic.Uint64
	onEveryDevice(t, func(t *testing.T, options darter.Options) {
		target := mapMemory(t, 5*largest+8192)
		m, random := newMeter(t, options), rand.New(rand.NewPCG(seed.Add(1), 4))
		atA, atB := newDealer(t, m.a, random, make([]byte, len(target))), newDealer(t, m.b, random, target)
		sizes := []int{0, 1 + random.IntN(64), 65 + random.IntN(2<<10), 2<<10 + random.IntN(30<<10), 32<<10 + random.IntN(128<<10)}
		for _, move := range patternedMoves {
			long := []int{largest}[:random.IntN(5)/4]
			if adaptertest.IsReal(t) { // which takes a request for each run, and may be emulated
				sizes, long = sizes[:3], []int{9 << 10}
			}
			for _, size := range append(sizes, long...) {
				a, _ := atA.deal(size, move.gets)
				b, at := atB.deal(size, !move.gets)
				dst, src := b, a
				if move.gets {
					dst, src = a, b
				}
				want := dst.after(src)
				move.run(m, a, b, at)
				if err := context.Cause(m.ctx); err != nil || !bytes.Equal(dst.buf, want) {
					t.Errorf("%s of %d bytes from %v to %v: %v", move.name, size, src.pattern, dst.pattern, err)
					same(t, dst.buf, want)
					return
				}
			}
		}
	})
}

// uneven returns a selection from buf of 150,001 bytes, in so few runs that an emulated adapter is
// quick. No run ends where a part of the pool does.
func uneven(random *rand.Rand, buf []byte) selection {
	lengths := []int{1, 70001, 13, 4097, 40000, 255, 9000, 26634}
	random.Shuffle(len(lengths), func(i, j int) { lengths[i], lengths[j] = lengths[j], lengths[i] })
	var list pattern.List
	end := 0
	for _, n := range lengths {
		start := end + 1 + random.IntN(100)
		list, end = append(list, pattern.List{{Offset: start, Len: n}}...), start+n
	}
	copy(buf, rig.Pattern(random.Uint64(), len(buf)))
	return selection{pattern.MustCompile(list), layouttest.Offsets(list), buf}
}

// The local buffer lies in no region, and so an adapter copies it in parts that cut both patterns.
func TestUnevenPatternsAcrossPartsOfThePool(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const room = 160 << 10
		m, random, target := newMeter(t, options), rand.New(rand.NewPCG(1, 2)), mapMemory(t, room)
		at := m.b.grant(t, target, everyRight).Key().At(0)
		for _, move := range patternedMoves {
			a, b := uneven(random, make([]byte, room)), uneven(random, target)
			dst, src := b, a
			if move.gets {
				dst, src = a, b
			}
			want := dst.after(src)
			move.run(m, a, b, at)
			if err := context.Cause(m.ctx); err != nil || !bytes.Equal(dst.buf, want) {
				t.Errorf("%s from %v to %v: %v", move.name, src.pattern, dst.pattern, err)
				same(t, dst.buf, want)
				return
			}
		}
	})
}

const chunk = 1 << 20

func everyOther(count, block int) *pattern.Pattern {
	return pattern.MustCompile(pattern.Strided{Count: count, Block: block, Stride: 2 * block})
}

// Each of the many requests under way has its own part of the patterns.
func TestManyLongPatternedTransfersAtOnce(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const size, transfers = 2*chunk + 4096, 3
		m, blocks := newMeter(t, options), []int{64, 1024, 4096}
		if adaptertest.IsReal(t) { // which takes a request for each run, and may be emulated
			blocks[0] = 2048
		}
		src, far, back := rig.Pattern(1, 2*size), make([]byte, transfers*2*size), make([]byte, transfers*size)
		key := m.b.grant(t, far, everyRight).Key()
		for i, block := range blocks {
			p := everyOther(size/block, block)
			m.check(m.qa.PutPattern(0, m.a.Peer, key.At(i*2*size), p, src, p))
			m.check(m.qa.GetPattern(0, m.a.Peer, back[i*size:][:size], nil, key.At(i*2*size), p))
		}
		m.await(m.qa, 2*transfers)
		rig.Check(t, context.Cause(m.ctx))
		for i, block := range blocks {
			want := make([]byte, size)
			rig.Check(t, pattern.Copy(want, nil, src, everyOther(size/block, block)))
			same(t, back[i*size:][:size], want)
		}
	})
}

func TestUnfitPatternsMoveNothing(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		m := newMeter(t, options)
		ctx, a, q := m.ctx, m.a.Peer, m.qa
		local, far := bytes.Repeat([]byte{1}, 64), make([]byte, 64)
		at := m.b.grant(t, far, everyRight).Key().At(0)
		fits, larger, outside := everyOther(4, 8), everyOther(5, 7), everyOther(2, 32)
		overlapping := pattern.MustCompile(pattern.Strided{Count: 4, Block: 8, Stride: 4})
		leaves := pattern.MustCompile(pattern.List{{Offset: 0, Len: 31}, {Offset: 64, Len: 1}})
		second := func(_ darter.Message, err error) error { return err }
		for i, c := range []struct{ got, want error }{
			{a.PutPattern(ctx, at, fits, local, larger), pattern.ErrSize},
			{a.PutPattern(ctx, at, fits, local, nil), pattern.ErrSize},
			{a.PutPattern(ctx, at, nil, local, outside), pattern.ErrBounds},
			{a.PutPattern(ctx, at, overlapping, local, fits), pattern.ErrOverlap},
			{a.PutPattern(ctx, at, leaves, local, fits), darter.ErrAccess},
			{a.PutNotifyPattern(ctx, at, leaves, local, fits, 1), darter.ErrAccess},
			{a.GetPattern(ctx, local, larger, at, fits), pattern.ErrSize},
			{a.GetPattern(ctx, local, overlapping, at, fits), pattern.ErrOverlap},
			{a.GetPattern(ctx, local, leaves, at, fits), pattern.ErrBounds},
			{a.GetPattern(ctx, local, fits, at, leaves), darter.ErrAccess},
			{a.SendPattern(ctx, 1, local, outside), pattern.ErrBounds},
			{second(a.RecvPattern(ctx, 1, local, overlapping)), pattern.ErrOverlap},
			{second(m.a.node.RecvPattern(ctx, darter.Match{}, local, outside)), pattern.ErrBounds},
			{q.PutPattern(0, a, at, fits, local, larger), darter.ErrInvalid},
			{q.PutNotifyPattern(0, a, at, overlapping, local, fits, 1), darter.ErrInvalid},
			{q.GetPattern(0, a, local, outside, at, nil), darter.ErrInvalid},
			{q.SendPattern(0, a, 1, local, outside), darter.ErrInvalid},
			{q.RecvPattern(0, darter.Match{}, local, overlapping), darter.ErrInvalid},
		} {
			t.Run(fmt.Sprint(i), func(t *testing.T) { rig.Is(t, c.got, c.want) })
		}
		rig.Check(t, a.Send(ctx, barrierTag, nil))
		if msg, err := m.b.node.Recv(ctx, darter.Match{Ignore: ^uint64(0)}, nil); err != nil || msg.Tag != barrierTag {
			t.Errorf("the peer received %+v and %v", msg, err)
		}
		if !rig.HoldsOnly(local, 1) || !rig.HoldsOnly(far, 0) {
			t.Error("bytes have moved")
		}
	})
}

func TestMessageOfAnotherSizeThanItsPattern(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		m := newMeter(t, options)
		for _, block := range []int{2, 100, 100 << 10} {
			into, buf := everyOther(4, block), make([]byte, 8*block)
			for _, n := range []int{0, 4*block - 1, 4*block + 1} {
				message := selection{buf: bytes.Repeat([]byte{1}, n)}
				sent := m.sendAside(message)
				_, err := m.b.RecvPattern(m.ctx, 1, buf, into)
				rig.Is(t, err, pattern.ErrSize)
				sent()

				rig.Check(t, m.qb.RecvPattern(0, darter.Match{Tag: 1}, buf, into))
				m.qb.Submit()
				sent = m.sendAside(message)
				var done [1]darter.Completion
				_, err = m.qb.Wait(m.ctx, done[:])
				rig.Check(t, err)
				rig.Is(t, done[0].Err, pattern.ErrSize)
				sent()

				sent = m.sendAside(message)
				claim, err := m.b.node.Probe(m.ctx, darter.Match{Tag: 1})
				rig.Check(t, err)
				_, err = claim.RecvPattern(m.ctx, buf, into)
				rig.Is(t, err, pattern.ErrSize)
				kept := make([]byte, n)
				_, err = claim.Recv(m.ctx, kept)
				rig.Check(t, err)
				same(t, kept, message.buf)
				sent()
			}
			if !rig.HoldsOnly(buf, 0) {
				t.Errorf("blocks of %d: bytes were written", block)
			}
		}
		useEveryOperation(t, m.a, m.b, 64)
	})
}

// An op that had a pattern is used again for a plain call.
func TestCancelledPatternedReceiveLeavesNoTrace(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, q, buf := rig.Context(t), b.queue(t, 1), make([]byte, 64)
		var done [1]darter.Completion
		rig.Check(t, q.RecvPattern(7, darter.Match{Tag: 1}, buf, everyOther(4, 8)))
		q.Cancel(7)
		_, err := q.Wait(ctx, done[:])
		rig.Check(t, err)
		rig.Is(t, done[0].Err, context.Canceled)

		want := rig.Pattern(1, 32)
		rig.Check(t, q.Recv(8, darter.Match{Tag: 1}, buf), a.Send(ctx, 1, want))
		_, err = q.Wait(ctx, done[:])
		rig.Check(t, err, done[0].Err)
		same(t, buf[:done[0].Len], want)
	})
}

func TestPatternedTransfersAllocateNothing(t *testing.T) {
	withOffload(t, func(t *testing.T, options darter.Options) {
		for size, steps := range map[int]int{1 << 10: 100, 64 << 10: 30, 2 * chunk: 3} {
			m, p := newMeter(t, options), everyOther(size/64, 64)
			m.src, m.dst, m.steps = m.a.buffer(t, 2*size, true), make([]byte, 2*size), steps
			at := m.b.grant(t, m.dst, everyRight).Key().At(0)
			m.measure(fmt.Sprint(size, " bytes"), func() {
				m.check(m.a.PutPattern(m.ctx, at, p, m.src, p))
				m.check(m.a.GetPattern(m.ctx, m.src, p, at, p))
				m.check(m.a.SendPattern(m.ctx, 1, m.src, p))
				m.check(m.qa.SendPattern(0, m.a.Peer, 1, m.src, p))
				m.await(m.qa, 1)
			}, func() {
				m.received(m.b.RecvPattern(m.ctx, 1, m.dst, p))
				m.received(m.b.node.RecvPattern(m.ctx, darter.Match{Tag: 1}, m.dst, p))
			})
		}
	})
}

type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(b []byte) (int, error) {
	c.Add(int64(len(b)))
	return len(b), nil
}

// countingRelay passes one TCP connection on to address, and counts the bytes of both directions.
func countingRelay(t *testing.T, address string) (own string, _ *byteCounter) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	rig.CloseAtEnd(t, ln)
	server, err := net.Dial("tcp", address)
	rig.Check(t, err)
	count := new(byteCounter)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, io.TeeReader(from, count))
		_ = to.Close()
	}
	go func() {
		if client, err := ln.Accept(); err == nil {
			go pass(client, server)
			pass(server, client)
		}
	}()
	return ln.Addr().String(), count
}

func TestStridedAccessCostsLittleOnTheWire(t *testing.T) {
	const elements, payload = 1_000_000, 8_000_000
	for _, plain := range []bool{false, true} {
		options := darter.Options{Transport: "iwarp", DisableOffload: plain}
		ctx, a, b := rig.Context(t), end{node: open(t, options)}, end{node: open(t, options)}
		ln, err := b.node.Listen("127.0.0.1:0")
		rig.Check(t, err)
		address, count := countingRelay(t, ln.Addr().String())
		a.Peer, err = a.node.Dial(ctx, address)
		rig.Check(t, err)

		strided, src, far, back := everyOther(elements, 8), rig.Pattern(1, payload), make([]byte, 2*payload), make([]byte, payload)
		at := b.grant(t, far, everyRight).Key().At(0)
		for _, access := range []func() error{
			func() error { return a.PutPattern(ctx, at, strided, src, nil) },
			func() error { return a.GetPattern(ctx, back, nil, at, strided) },
		} {
			before := count.Load()
			rig.Check(t, access())
			extra := count.Load() - before - payload
			if t.Logf("%d bytes beyond the payload of %d", extra, payload); extra < 0 || extra >= payload/100 {
				t.Error("that isn't under 1%")
			}
		}
		same(t, back, src)
		same(t, far[16*(elements-1):][:8], src[payload-8:])
	}
}
