package darter_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// checkRevocationUnderTraffic has revoke take a grant back while a peer uses it without pause.
func checkRevocationUnderTraffic(t *testing.T, a, b end, allocated bool, revoke func(*darter.Grant) error) {
	ctx, q, region := rig.Context(t), a.queue(t, 0), b.newRegion(t, 2<<20, allocated)
	for _, n := range []int{8, 20 << 10, 2 << 20} {
		grant := grantPart(t, region, 0, n, everyRight)
		at, src, dst := grant.Key().At(0), make([]byte, n), make([]byte, n)
		var rounds atomic.Int64
		refused := aside(t, func() error {
			var done [1]darter.Completion
			for {
				rig.Fill(src, byte(rounds.Add(1)))
				err := errors.Join(q.Put(0, a.Peer, at, src), q.Get(0, a.Peer, dst, at), q.FetchAdd(0, a.Peer, at, 1))
				for range 3 {
					_, failed := q.Wait(ctx, done[:])
					err = errors.Join(err, failed, done[0].Err)
				}
				if errors.Is(err, darter.ErrKey) {
					return a.Err()
				} else if err != nil {
					return err
				}
			}
		})
		rig.Eventually(t, "traffic flows", func() bool { return rounds.Load() > 2 })
		rig.Check(t, revoke(grant))
		after := peek(region.Bytes()[:n])
		refused()
		rig.Is(t, a.Put(ctx, at, src), darter.ErrKey)
		same(t, peek(region.Bytes()[:n]), after)
	}
}

func TestRevocationUnderTraffic(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		checkRevocationUnderTraffic(t, a, b, allocated, func(g *darter.Grant) error { return g.Revoke(rig.Context(t)) })
	})
}

func TestConcurrentRevocationsSpareTheConnection(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		checkRevocationUnderTraffic(t, a, b, allocated, func(g *darter.Grant) error {
			ctx, other := rig.Context(t), make(chan error, 1)
			go func() { other <- g.Revoke(ctx) }()
			return errors.Join(g.Revoke(ctx), <-other)
		})
	})
}

func TestRegionCloseRevokesItsGrants(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) {
		ctx, region := rig.Context(t), b.newRegion(t, 64, allocated)
		used, unused := grantPart(t, region, 0, 32, everyRight), grantPart(t, region, 32, 32, everyRight)
		rig.Check(t, a.Put(ctx, used.Key().At(0), []byte{1}), region.Close(), region.Close(), used.Revoke(ctx))
		for _, form := range accessForms(t, a) {
			form.expect(t, a, darter.ErrKey, used.Key().At(0), 8, "with a key that it has used")
			form.expect(t, a, darter.ErrKey, unused.Key().At(0), 8, "with a new key")
		}
		_, err := region.Grant(0, 8, darter.Read)
		rig.Is(t, err, darter.ErrClosed)
	})
}

func TestRegionInUseStaysOpen(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		const size = 2 << 20
		a, b := pair(t, options)
		ctx, q, want := rig.Context(t), a.queue(t, 0), rig.Pattern(1, size)
		region := a.newRegion(t, size, true)
		key := grantPart(t, region, 0, size, darter.Read).Key()
		rig.Check(t, q.Recv(0, darter.Match{}, region.Bytes()))
		rig.Is(t, region.Close(), darter.ErrInUse)
		q.Submit()
		rig.Is(t, region.Close(), darter.ErrInUse)
		rig.Check(t, b.Send(ctx, 0, want), completeAll(t, q, 1)[0].Err)

		sent := aside(t, func() error { return a.Send(ctx, 1, region.Bytes()[1:]) })
		claim, err := b.node.Probe(ctx, darter.Match{Tag: 1})
		rig.Check(t, err)
		rig.Is(t, region.Close(), darter.ErrInUse)
		got := make([]byte, size)
		rig.Check(t, b.Get(ctx, got[:1], key.At(0)))
		_, err = claim.Recv(ctx, got[1:])
		rig.Check(t, err)
		same(t, got, want)
		sent()
		rig.Check(t, region.Close())
	})
}

func TestRegionWithinAnAllocation(t *testing.T) {
	onEveryPath(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		ctx, outer := rig.Context(t), b.newRegion(t, 8192, true)
		inner, err := b.node.Register(outer.Bytes()[100:5000])
		rig.Check(t, err)
		key := grantPart(t, inner, 4, 8, darter.Write).Key()
		rig.Is(t, outer.Close(), darter.ErrInUse)
		rig.Check(t, a.Put(ctx, key.At(0), []byte("the word")))
		same(t, peek(outer.Bytes()[104:112]), []byte("the word"))
		rig.Check(t, inner.Close(), outer.Close())
	})
}

func TestAllocNeedsASize(t *testing.T) {
	node := open(t, darter.Options{})
	for _, size := range []int{0, -1} {
		_, err := node.Alloc(size)
		rig.Is(t, err, darter.ErrInvalid)
	}
}

func TestRegionTakesTheAddressOfOneThatIsClosing(t *testing.T) {
	node := open(t, darter.Options{})
	for range 100 { // the kernel nearly always hands out the address that it has just got back
		closing, err := node.Alloc(1 << 20)
		rig.Check(t, err)
		address := sys.Address(closing.Bytes())
		rig.Check(t, closing.Unmap())
		next, err := node.Alloc(1 << 20)
		rig.Check(t, err)
		reused := sys.Address(next.Bytes()) == address
		if rig.Check(t, next.Close(), closing.Close()); reused {
			return
		}
	}
	t.Skip("this system lacks the habit of reusing addresses")
}
