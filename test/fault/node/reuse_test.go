//go:build linux

package node

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

func eachMemory(t *testing.T, test func(*testing.T, path, memoryKind)) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		together(t, memoryKinds, func(t *testing.T, kind memoryKind) { test(t, p, kind) })
	})
}

// cancelAll starts every operation on a frozen server, and lets their time run out. The
// function that it returns checks that no reused buffer was written or read.
func cancelAll(t *testing.T, p path, kind memoryKind) (_ []*pending, _ *rig.Process, verify func()) {
	peer := rig.Declare(t, "server", func(parent *rig.Pipe) {
		s := serve(t, p.open(t), parent, loopback)
		parent.Await()
		time.Sleep(moment) // for whatever it would do late
		direct := hasReused(s.allocated.Bytes()[:short])
		if s.stop(); direct || s.tainted.Load() || hasReused(s.registered.Bytes()) {
			t.Error("bytes of a reused buffer arrived")
		}
	}).Start()
	c := visit(t, p.open(t), peer)
	all := prepare(operations, kind, c.again)
	peer.Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), moment)
	defer cancel()
	for _, o := range all {
		o.start(ctx)
	}
	<-ctx.Done()
	return all, peer, func() {
		rig.Check(t, c.echo(rig.Context(t), nil))
		peer.Signal()
		peer.Wait()
		for _, o := range all {
			o.checkUntouched()
		}
	}
}

func TestBufferReusedWhilePeerIsFrozen(t *testing.T) {
	eachMemory(t, func(t *testing.T, p path, kind memoryKind) {
		all, peer, verify := cancelAll(t, p, kind)
		for _, o := range all {
			// The error tells whether getting the buffer back has cost the connection.
			err := o.await()
			if !errors.Is(err, context.DeadlineExceeded) || o.client.Err() != nil && !errors.Is(err, darter.ErrTimeout) {
				t.Errorf("%s: the error is %q, and the connection's is %v", o.name, err, o.client.Err())
			}
		}
		peer.Thaw()
		verify()
	})
}

func TestPeerWakesDuringCancellation(t *testing.T) {
	eachMemory(t, func(t *testing.T, p path, kind memoryKind) {
		all, peer, verify := cancelAll(t, p, kind)
		start := time.Now()
		peer.Thaw()
		for _, o := range all {
			err := o.await()
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s: the error is %q", o.name, err)
			}
			// Only on a very busy host may the time to drain have run out.
			if err := o.client.Put(rig.Context(t), o.client.Registered.At(0), filled(short, original)); err != nil && time.Since(start) < grace/2 {
				t.Errorf("%s: cancelling has cost the connection: %v", o.name, err)
			}
		}
		verify()
	})
}

// Each round maps new memory, most often where the last was, and moves its own patterns out of
// it and into it.
func TestAddressReuse(t *testing.T) {
	const size, rounds = 256 << 10, 20
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, []string{"allocated", "mapped"}, func(t *testing.T, kind string) {
			pattern := rig.Pattern(1, size+3*rounds)
			patterns := func(round int) (first, put, sent []byte) {
				b := pattern[3*round:]
				return b[:size], b[1:][:size], b[2:][:size]
			}
			obtain := func(node *darter.Node) (_ *darter.Region, free func()) {
				if kind == "mapped" {
					return mapRegion(t, node, size)
				}
				region := allocated.region(t, node, size)
				return region, func() { rig.Check(t, region.Close()) }
			}
			mapper := rig.Declare(t, "mapper", func(parent *rig.Pipe) {
				ctx, node, addresses := rig.Context(t), p.open(t), make(map[uint64]bool)
				peer := join(t, node, parent)
				for round := range rounds {
					region, free := obtain(node)
					memory := region.Bytes()
					addresses[sys.Address(memory)] = true
					first, put, sent := patterns(round)
					copy(memory, first)
					rig.Tell(parent, grantAll(t, region).Key())
					rig.Check(t, peer.Send(ctx, tagData, memory), errorOf(peer.Recv(ctx, tagEchoed, nil)))
					same(t, "the put", memory, put)
					rig.Check(t, errorOf(peer.Recv(ctx, tagData, memory)))
					same(t, "the message", memory, sent)
					free()
				}
				if len(addresses) == rounds {
					t.Error("no address was reused, so nothing was tested")
				}
				parent.Linger()
			}).Start()
			ctx, peer, buf := rig.Context(t), host(t, p.open(t), mapper.Pipe), make([]byte, size)
			var previous darter.Key
			for round := range rounds {
				key := rig.Hear[darter.Key](mapper.Pipe)
				first, put, sent := patterns(round)
				rig.Check(t, errorOf(peer.Recv(ctx, tagData, buf)))
				same(t, "the message", buf, first)
				clear(buf)
				rig.Check(t, peer.Get(ctx, buf, key.At(0)))
				same(t, "the get", buf, first)
				rig.Check(t, peer.Put(ctx, key.At(0), put))
				rig.Is(t, peer.Put(ctx, previous.At(0), first), darter.ErrKey)
				rig.Check(t, peer.Send(ctx, tagEchoed, nil), peer.Send(ctx, tagData, sent))
				previous = key
			}
			mapper.Wait()
		})
	})
}
