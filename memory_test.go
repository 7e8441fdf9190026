package darter_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

const everyRight = darter.Read | darter.Write | darter.Atomic

// onEveryMemory runs a test on each path and adapter, with memory from the heap and from Alloc.
func onEveryMemory(t *testing.T, test func(t *testing.T, a, b end, allocated bool)) {
	both := func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		t.Run("heap", func(t *testing.T) { test(t, a, b, false) })
		t.Run("allocated", func(t *testing.T) { test(t, a, b, true) })
	}
	onEveryPath(t, both)
	onAdapters(t, both)
}

func (e end) newRegion(t testing.TB, n int, allocated bool) (region *darter.Region) {
	t.Helper()
	var err error
	if allocated {
		region, err = e.node.Alloc(n)
	} else {
		region, err = e.node.Register(make([]byte, n))
	}
	rig.Check(t, err)
	return region
}

func grantPart(t testing.TB, region *darter.Region, offset, n int, rights darter.Rights) *darter.Grant {
	t.Helper()
	grant, err := region.Grant(offset, n, rights)
	rig.Check(t, err)
	return grant
}

// peek copies memory that a peer accesses. Some callers have no order that the race
// detector can see, and a message that gave one would hide a put that is late.
//
//go:norace
func peek(memory []byte) []byte {
	b := make([]byte, len(memory))
	for i := range b {
		b[i] = memory[i]
	}
	return b
}

// completeAll waits for n completions, and returns them by id.
func completeAll(t testing.TB, q *darter.Queue, n int) map[uint64]darter.Completion {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	all, batch := make(map[uint64]darter.Completion), make([]darter.Completion, n)
	for len(all) < n {
		got, err := q.Wait(ctx, batch)
		rig.Check(t, err)
		for _, c := range batch[:got] {
			all[c.ID] = c
		}
	}
	return all
}

func withoutOld(_ uint64, err error) error { return err }

// An accessForm is one way to access n bytes at a place. An atomic ignores n, and changes nothing.
type accessForm struct {
	name string
	need darter.Rights
	do   func(at darter.Location, n int) error
}

// accessForms lists the blocking and the queued form of every access. Puts write zeros.
func accessForms(t *testing.T, e end) []accessForm {
	ctx, q := rig.Context(t), e.queue(t, 0)
	queued := func(err error) error {
		rig.Check(t, err, q.Flush(1, e.Peer))
		done := completeAll(t, q, 2)
		rig.Check(t, done[1].Err)
		return done[0].Err
	}
	return []accessForm{
		{"Put", darter.Write, func(at darter.Location, n int) error { return e.Put(ctx, at, make([]byte, n)) }},
		{"Queue.Put", darter.Write, func(at darter.Location, n int) error { return queued(q.Put(0, e.Peer, at, make([]byte, n))) }},
		{"PutNotify", darter.Write, func(at darter.Location, n int) error { return e.PutNotify(ctx, at, make([]byte, n), 1) }},
		{"Queue.PutNotify", darter.Write, func(at darter.Location, n int) error {
			return queued(q.PutNotify(0, e.Peer, at, make([]byte, n), 1))
		}},
		{"Get", darter.Read, func(at darter.Location, n int) error { return e.Get(ctx, make([]byte, n), at) }},
		{"Queue.Get", darter.Read, func(at darter.Location, n int) error { return queued(q.Get(0, e.Peer, make([]byte, n), at)) }},
		{"FetchAdd", darter.Atomic, func(at darter.Location, _ int) error { return withoutOld(e.FetchAdd(ctx, at, 0)) }},
		{"Queue.FetchAdd", darter.Atomic, func(at darter.Location, _ int) error { return queued(q.FetchAdd(0, e.Peer, at, 0)) }},
		{"CompareSwap", darter.Atomic, func(at darter.Location, _ int) error { return withoutOld(e.CompareSwap(ctx, at, 1, 1)) }},
		{"Queue.CompareSwap", darter.Atomic, func(at darter.Location, _ int) error { return queued(q.CompareSwap(0, e.Peer, at, 1, 1)) }},
	}
}

// expect checks an access's outcome. An error must name the peer, and leave the connection alive.
func (f accessForm) expect(t *testing.T, e end, want error, at darter.Location, n int, what string) {
	t.Helper()
	err := f.do(at, n)
	if want == nil && err == nil {
		return
	}
	if err == nil || want == nil || !strings.Contains(err.Error(), e.String()) || e.Err() != nil {
		t.Fatalf("%s %s: the error is %v, want %v; the connection's is %v", f.name, what, err, want, e.Err())
	}
	rig.Is(t, err, want)
}

func TestAccessNeedsItsRight(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		region, forms := b.newRegion(t, 64, allocated), accessForms(t, a)
		for rights := darter.Read; rights <= everyRight; rights++ {
			key := grantPart(t, region, 0, 64, rights).Key()
			for _, form := range forms {
				var want error
				if rights&form.need == 0 {
					want = darter.ErrAccess
				}
				for _, n := range []int{8, 0} {
					form.expect(t, a, want, key.At(8), n, fmt.Sprintf("of %d bytes with the rights %03b", n, rights))
				}
			}
		}
	})
}

func TestAccessStaysInItsGrant(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		const start, size = 4088, 40 << 10
		region, forms, want := b.newRegion(t, 64<<10, allocated), accessForms(t, a), rig.Pattern(1, 64<<10)
		copy(region.Bytes(), want)
		key := grantPart(t, region, start, size, everyRight).Key()
		for _, form := range forms {
			for _, offset := range []int{-1, -8, -start, size - 7, size, size + 8, math.MaxInt32 - 7, math.MaxInt - 7, math.MaxInt, math.MinInt} {
				form.expect(t, a, darter.ErrAccess, key.At(offset), 8, fmt.Sprint("at ", offset))
			}
			if form.need != darter.Atomic {
				form.expect(t, a, darter.ErrAccess, key.At(0), size+1, "of a byte too many")
				form.expect(t, a, darter.ErrAccess, key.At(size+1), 0, "of nothing behind the end")
				form.expect(t, a, darter.ErrAccess, key.At(-1), 0, "of nothing before the start")
				form.expect(t, a, nil, key.At(size), 0, "of nothing at the end")
			}
		}
		same(t, peek(region.Bytes()), want)

		got := make([]byte, size)
		rig.Check(t, a.Get(rig.Context(t), got, key.At(0)))
		same(t, got, want[start:][:size])
		for _, form := range forms {
			form.expect(t, a, nil, key.At(size-8), 8, "of the last word")
			form.expect(t, a, nil, key.At(0), size, "of everything")
		}
		clear(want[start:][:size])
		same(t, peek(region.Bytes()), want)
	})
}

func TestEmptyGrant(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		region, forms := b.newRegion(t, 4096, allocated), accessForms(t, a)
		for _, grant := range []*darter.Grant{
			grantPart(t, region, 0, 0, everyRight), grantPart(t, region, 4096, 0, everyRight), b.grant(t, nil, everyRight),
		} {
			for _, form := range forms {
				form.expect(t, a, darter.ErrAccess, grant.Key().At(0), 1, "of a byte")
				if form.need != darter.Atomic {
					form.expect(t, a, nil, grant.Key().At(0), 0, "of nothing")
				}
			}
			rig.Check(t, grant.Revoke(rig.Context(t)))
		}
	})
}

func TestAtomicsNeedAnAlignedWord(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		// It is the address that counts, and not the offset in the grant.
		region := b.newRegion(t, 64, allocated)
		key := grantPart(t, region, 3, 40, darter.Atomic).Key()
		for _, form := range accessForms(t, a) {
			for offset := 0; offset < 16 && form.need == darter.Atomic; offset++ {
				want := darter.ErrAccess
				if (3+offset)%8 == 0 {
					want = nil
				}
				form.expect(t, a, want, key.At(offset), 8, fmt.Sprint("at ", offset))
			}
		}
		_, err := a.FetchAdd(rig.Context(t), key.At(5), 0x0102030405060708)
		rig.Check(t, err)
		same(t, peek(region.Bytes()[:16]), binary.NativeEndian.AppendUint64(make([]byte, 8), 0x0102030405060708))
	})
}

func TestGrantChecksItsArguments(t *testing.T) {
	region := end{node: open(t, darter.Options{})}.newRegion(t, 100, false)
	for _, part := range [][2]int{{-1, 1}, {0, -1}, {0, 101}, {100, 1}, {101, 0}, {1, math.MaxInt}, {math.MaxInt, math.MaxInt}, {math.MinInt, 0}} {
		_, err := region.Grant(part[0], part[1], darter.Read)
		rig.Is(t, err, darter.ErrInvalid)
	}
	for _, rights := range []darter.Rights{0, everyRight + 1, 0xff} {
		_, err := region.Grant(0, 100, rights)
		rig.Is(t, err, darter.ErrInvalid)
	}
}

func TestGrantsOverAReadOnlyMapping(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		// One writable page, and then read-only ones.
		page, want := os.Getpagesize(), rig.Pattern(2, 2<<20)
		memory, landing := mapMemory(t, len(want)), mapMemory(t, len(want))
		copy(memory, want)
		makeReadOnly(t, memory[page:])

		a, b := pair(t, options)
		ctx, got := rig.Context(t), make([]byte, len(want))
		region, err := b.node.Register(memory)
		rig.Check(t, err)
		writable := grantPart(t, region, 0, page, everyRight).Key()
		for _, rights := range []darter.Rights{darter.Write, darter.Atomic, everyRight} {
			for _, part := range [][2]int{{page, 8}, {0, page + 1}, {len(memory) - 1, 1}} {
				_, err := region.Grant(part[0], part[1], rights)
				rig.Is(t, err, darter.ErrInvalid)
			}
		}
		key := grantPart(t, region, 0, len(memory), darter.Read).Key()
		rig.Is(t, a.Put(ctx, key.At(page), got[:8]), darter.ErrAccess)
		rig.Check(t, a.Put(ctx, writable.At(0), want[:page]))
		there := a.grant(t, landing, darter.Write).Key()
		for _, n := range []int{1, 5000, len(want) - page} {
			rig.Check(t, a.Get(ctx, got[:n], key.At(page)))
			same(t, got[:n], want[page:][:n])

			// The mapping also serves as the source of puts and messages.
			rig.Check(t, b.Put(ctx, there.At(0), memory[page+1:][:n-1]))
			same(t, peek(landing[:n-1]), want[page+1:][:n-1])
			sent := aside(t, func() error { return b.Send(ctx, 0, memory[page:][:n]) })
			_, err := a.Recv(ctx, 0, got)
			rig.Check(t, err)
			same(t, got[:n], want[page:][:n])
			sent()
		}
	})
}

func TestBadKeysFailAlone(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		ctx, region, want := rig.Context(t), b.newRegion(t, 64, allocated), rig.Pattern(3, 64)
		copy(region.Bytes(), want)
		good := grantPart(t, region, 0, 64, everyRight).Key()
		unused, used := grantPart(t, region, 0, 64, everyRight), grantPart(t, region, 0, 64, everyRight)
		rig.Check(t, a.Get(ctx, make([]byte, 8), used.Key().At(0)), used.Revoke(ctx), unused.Revoke(ctx))
		bad := map[string]darter.Key{
			"zero": {}, "its own": a.grant(t, make([]byte, 64), everyRight).Key(),
			"revoked unused": unused.Key(), "revoked after use": used.Key(),
		}
		for i := 1; i < darter.KeySize; i += 3 {
			forged, err := good.MarshalBinary()
			forged[i] ^= 0x10
			var key darter.Key
			rig.Check(t, err, key.UnmarshalBinary(forged))
			bad[fmt.Sprint("changed in byte ", i)] = key
		}
		forms, got := accessForms(t, a), make([]byte, 64)
		for what, key := range bad {
			for _, form := range forms {
				form.expect(t, a, darter.ErrKey, key.At(0), 8, "with a key that is "+what)
			}
			forms[0].expect(t, a, darter.ErrKey, key.At(0), 0, "of nothing with a key that is "+what)
			rig.Check(t, a.Get(ctx, got, good.At(0)))
			same(t, got, want)
		}

		// No failed PutNotify has sent its message.
		rig.Check(t, a.Send(ctx, 2, nil))
		msg, err := b.node.Recv(ctx, darter.Match{Ignore: math.MaxUint64}, nil)
		if rig.Check(t, err); msg.Tag != 2 {
			t.Fatalf("a message with tag %d has arrived", msg.Tag)
		}
	})
}

func TestManyKeysInOneQueue(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		const keys = 200
		region, q, want := b.newRegion(t, 8*keys, allocated), a.queue(t, keys+1), rig.Pattern(4, 8*keys)
		for i := range keys {
			rig.Check(t, q.Put(uint64(i), a.Peer, grantPart(t, region, 8*i, 8, darter.Write).Key().At(0), want[8*i:][:8]))
		}
		rig.Check(t, q.Flush(keys, a.Peer))
		for _, c := range completeAll(t, q, keys+1) {
			rig.Check(t, c.Err)
		}
		same(t, peek(region.Bytes()), want)
		rig.Check(t, region.Close())
	})
}

func TestOneKeyOnTwoTransports(t *testing.T) {
	for _, allocated := range []bool{false, true} {
		memory := mapMemory(t, 1<<20)
		ctx, target := rig.Context(t), open(t, darter.Options{})
		near, b := connect(t, open(t, darter.Options{Transport: "shm"}), target)
		far, _ := connect(t, open(t, darter.Options{Transport: "iwarp"}), target)
		if allocated {
			memory = b.buffer(t, len(memory), true)
		}
		grant := b.grant(t, memory, everyRight)
		at := grant.Key().At(1)
		for i, n := range []int{1, 100, 20 << 10, 1<<20 - 1} {
			want, got := rig.Pattern(uint64(i), n), make([]byte, n)
			rig.Check(t, near.Put(ctx, at, want), far.Get(ctx, got, at))
			same(t, got, want)
			near, far = far, near
		}
		rig.Check(t, grant.Revoke(ctx))
		rig.Is(t, near.Put(ctx, at, []byte{1}), darter.ErrKey)
		rig.Is(t, far.Put(ctx, at, []byte{1}), darter.ErrKey)
	}
}

func TestPutsAreVisibleWhenPromised(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		ctx, q, region := rig.Context(t), a.queue(t, 0), b.newRegion(t, 2<<20, allocated)
		at := grantPart(t, region, 0, 2<<20, darter.Write).Key().At(0)
		notified := func(tag uint64) {
			msg, err := b.Recv(ctx, tag, make([]byte, 8))
			if rig.Check(t, err); msg.Len != 0 {
				t.Fatalf("the notice has %d bytes", msg.Len)
			}
		}
		// Each way returns what is left to do once the bytes have been checked.
		for i, way := range []func(src []byte) (rest func()){
			func(src []byte) func() {
				rig.Check(t, a.Put(ctx, at, src))
				return func() {}
			},
			func(src []byte) func() {
				rig.Check(t, q.Put(0, a.Peer, at, src))
				rig.Check(t, completeAll(t, q, 1)[0].Err, q.Flush(1, a.Peer))
				rig.Check(t, completeAll(t, q, 1)[1].Err)
				return func() {}
			},
			func(src []byte) func() {
				defer notified(1)
				return aside(t, func() error { return a.PutNotify(ctx, at, src, 1) })
			},
			func(src []byte) func() {
				rig.Check(t, q.PutNotify(0, a.Peer, at, src, 2))
				q.Submit()
				notified(2)
				return func() { rig.Check(t, completeAll(t, q, 1)[0].Err) }
			},
			func(src []byte) func() {
				rig.Check(t, q.Put(0, a.Peer, at, src), q.Send(1, a.Peer, 3, nil))
				q.Submit()
				notified(3)
				return func() { rig.Check(t, completeAll(t, q, 2)[0].Err) }
			},
		} {
			for _, n := range []int{1, 9 << 10, 200 << 10, 1<<20 + 1} {
				src := rig.Pattern(uint64(i+n), n)
				rest := way(src)
				same(t, peek(region.Bytes()[:n]), src)
				rest()
			}
		}
	})
}

func TestFlushAfterItsKeyIsGone(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		q, region := a.queue(t, 0), b.newRegion(t, 8, allocated)
		grant := grantPart(t, region, 0, 8, darter.Write)
		rig.Check(t, q.Flush(0, a.Peer), q.Put(1, a.Peer, grant.Key().At(0), []byte("received")))
		done := completeAll(t, q, 2)
		rig.Check(t, done[0].Err, done[1].Err, grant.Revoke(rig.Context(t)), q.Flush(2, a.Peer))
		rig.Check(t, completeAll(t, q, 1)[2].Err, a.Err())
		same(t, peek(region.Bytes()), []byte("received"))
	})
}

func TestAccessesAreCounted(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		key, want := grantPart(t, b.newRegion(t, 2<<20, allocated), 0, 2<<20, everyRight).Key(), pathless(a.Stats())
		for _, form := range accessForms(t, a) {
			for _, n := range []uint64{8, 1<<20 + 1} {
				form.expect(t, a, darter.ErrAccess, key.At(-8), 8, "before the start")
				switch form.expect(t, a, nil, key.At(0), int(n), "at the start"); form.need {
				case darter.Write:
					want.Puts, want.BytesPut = want.Puts+1, want.BytesPut+n
				case darter.Read:
					want.Gets, want.BytesGot = want.Gets+1, want.BytesGot+n
				default:
					want.Atomics++
				}
			}
		}
		if want.MessagesSent += 4; pathless(a.Stats()) != want {
			t.Fatalf("the counters are %+v, not %+v", a.Stats(), want)
		}
	})
}

func TestRevokedKeyIsForgotten(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, grant := rig.Context(t), b.grant(t, make([]byte, 8), darter.Read)
		rig.Check(t, a.Get(ctx, make([]byte, 8), grant.Key().At(0)), grant.Revoke(ctx))
		rig.Eventually(t, "the key is forgotten", func() bool { return a.KeysRemembered() == 0 })
		rig.Is(t, a.Get(ctx, make([]byte, 8), grant.Key().At(0)), darter.ErrKey)
	})
}
