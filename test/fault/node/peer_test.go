//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// A fate is what befalls a peer.
type fate string

const (
	killed fate = "killed"
	frozen fate = "frozen"
)

func eachFate(t *testing.T, test func(*testing.T, path, fate)) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		together(t, []fate{killed, frozen}, func(t *testing.T, f fate) { test(t, p, f) })
	})
}

// survivor returns a node that finds out about the fate within Patience, and only in the way
// that belongs to it.
func (f fate) survivor(t *testing.T, p path) *darter.Node {
	options := p.options()
	switch {
	case f == frozen:
		options.Timeout = silence
	case p.unconnected(): // a ping bounces, after a quarter of this
		if options.Timeout = 2 * silence; rig.UnderRaceDetector() {
			options.Timeout = 5 * silence // the victim is frozen for longer before it dies
		}
	}
	return open(t, options)
}

// check fails the test unless err is what a client of the victim should be told.
func (f fate) check(c client, what string, err error) {
	c.t.Helper()
	switch {
	case !errors.Is(err, darter.ErrDisconnected) || errors.Is(err, darter.ErrTimeout) != (f == frozen):
		c.t.Errorf("%s: with the peer %s, the error is %q", what, f, err)
	case !strings.Contains(err.Error(), c.Address) && !strings.Contains(err.Error(), c.StreamAddress):
		c.t.Errorf("%s: the error doesn't name the peer: %v", what, err)
	}
}

// The victim is frozen first, so the operations are sure to be caught half-way. On a connection
// of its own each gets as far as it can; on a shared one, most wait for their turn.
func TestPeerLostWithOperationsPending(t *testing.T) {
	eachFate(t, func(t *testing.T, p path, f fate) {
		role := declareServer(t, p)
		node, victim := f.survivor(t, p), role.Start()
		shared, bystander := visit(t, node, victim), visit(t, node, role.Start())
		all := append(prepare(operations, heap, shared.again), prepare(operations, allocated, func() client { return shared })...)
		kept := shared.claim()

		victim.Freeze()
		for _, o := range all {
			o.start(t.Context())
		}
		time.Sleep(moment)
		if f == frozen {
			bystander.exercise() // On a busy host that takes longer than a victim may be silent before it is killed.
		} else {
			for _, o := range all {
				if len(o.result) > 0 {
					t.Fatalf("%s ended before the peer did: %v", o.name, o.await())
				}
			}
			victim.Kill()
		}
		for _, o := range all {
			f.check(o.client, o.name, o.await())
		}

		ctx, buf := rig.Context(t), make([]byte, long)
		<-shared.Done()
		f.check(shared, "Err", shared.Err())
		f.check(shared, "a later send", shared.Send(ctx, tagData, nil))
		f.check(shared, "a later receive", errorOf(shared.Recv(ctx, tagData, buf)))
		f.check(shared, "a later get", shared.Get(ctx, buf, shared.Registered.At(0)))
		f.check(shared, "a claim that was kept", errorOf(kept.Recv(ctx, buf)))
		bystander.exercise()
	})
}

// A receive from any peer is lost with one only if that had begun to fill it.
func TestPeerLostUnderReceivesFromAny(t *testing.T) {
	eachFate(t, func(t *testing.T, p path, f fate) {
		role := declareServer(t, p)
		node, victim := f.survivor(t, p), role.Start()
		c, bystander := visit(t, node, victim), visit(t, node, role.Start())
		ctx, q, second := rig.Context(t), newQueue(t, node, 2), make([]byte, long)
		rig.Check(t, c.Send(ctx, orderOffer, nil))
		rig.Eventually(t, "the offer arrives", func() bool { return c.Stats().Unexpected == 1 })

		victim.Freeze()
		rig.Check(t, q.Recv(1, darter.Match{Tag: tagData}, make([]byte, long)), q.Recv(2, darter.Match{Tag: tagData}, second))
		if q.Submit(); f == killed {
			victim.Kill()
		}
		lost := next(ctx, t, q)
		if f.check(c, "the first receive", lost.Err); lost.ID != 1 || lost.Peer != c.Peer {
			t.Errorf("the first completion is %+v", lost)
		}
		rig.Check(t, bystander.Send(ctx, orderOffer, nil))
		if got := next(ctx, t, q); got.Err != nil || got.Peer != bystander.Peer || !rig.HoldsOnly(second, foreign) {
			t.Errorf("the second completion is %+v", got)
		}
	})
}

// Here the victim is struck wherever it happens to be, which is mostly inside a copy.
func TestPeerLostAtFullSpeed(t *testing.T) {
	eachFate(t, func(t *testing.T, p path, f fate) {
		victim := declareServer(t, p).Start()
		c := visit(t, f.survivor(t, p), victim)
		busy := []operation{longSend, queuedLongSend, longReceive, put, queuedPut, get, queuedGet, fetchAdd, streamWrite, streamRead}
		all := append(prepare(busy, allocated, c.again), prepare(busy, heap, func() client { return c })...)
		var warm sync.WaitGroup
		for _, o := range all {
			warm.Add(1)
			once := o.call
			o.call = func(ctx context.Context) error {
				err := cmp.Or(once(ctx), once(ctx))
				if warm.Done(); err != nil {
					return fmt.Errorf("too soon: %s", err.Error())
				}
				return repeat(func() error { return once(ctx) })
			}
			o.start(t.Context())
		}
		if warm.Wait(); f == killed {
			victim.Kill()
		} else {
			victim.Freeze()
		}
		for _, o := range all {
			err, seenAs := o.await(), f
			if p.unconnected() && errors.Is(err, darter.ErrTimeout) {
				seenAs = frozen // The host's report of a closed port is a datagram too, and may not arrive.
			}
			seenAs.check(o.client, o.name, err)
		}
		victim.Wait() // which thaws it
		for _, o := range all {
			o.checkUntouched()
		}
	})
}

func TestRestartedPeerRefusesOldKeys(t *testing.T) {
	rig.Each(t, paths, func(t *testing.T, p path) {
		role := rig.Declare(t, "server", func(parent *rig.Pipe) {
			serve(t, p.open(t), parent, rig.Hear[string](parent))
			parent.Linger()
		})
		ctx, node, peer := rig.Context(t), killed.survivor(t, p), role.Start()
		rig.Tell(peer.Pipe, loopback)
		old := visit(t, node, peer)
		old.exercise()
		peer.Kill()
		killed.check(old, "a receive", errorOf(old.Recv(ctx, tagNever, nil)))

		peer = role.Start()
		rig.Tell(peer.Pipe, old.Address)
		fresh, buf := visit(t, node, peer), filled(long, original)
		for _, keys := range [][2]darter.Key{{old.Allocated, fresh.Allocated}, {old.Registered, fresh.Registered}} {
			for _, stale := range []darter.Key{keys[0], renamed(t, keys[0], keys[1])} {
				rig.Is(t, fresh.Put(ctx, stale.At(0), buf), darter.ErrKey)
				rig.Is(t, fresh.PutNotify(ctx, stale.At(0), buf, orderEcho), darter.ErrKey)
				rig.Is(t, fresh.Get(ctx, buf, stale.At(0)), darter.ErrKey)
				rig.Is(t, errorOf(fresh.FetchAdd(ctx, stale.At(0), 1)), darter.ErrKey)
			}
			killed.check(old, "a put with a new key", old.Put(ctx, keys[1].At(0), buf))
			memory := filled(long, original)
			if rig.Check(t, fresh.Get(ctx, memory, keys[1].At(0))); !rig.HoldsOnly(memory, 0) {
				t.Error("an old key changed the new memory")
			}
		}
		fresh.exercise()
	})
}

// renamed returns a key with the secret of one and the name of another, as if a restart had
// drawn the same name again.
func renamed(t *testing.T, secret, name darter.Key) (key darter.Key) {
	const secretSize = 16
	head, _ := name.MarshalBinary()
	tail, _ := secret.MarshalBinary()
	rig.Check(t, key.UnmarshalBinary(append(head[:darter.KeySize-secretSize], tail[darter.KeySize-secretSize:]...)))
	return key
}
