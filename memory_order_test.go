package darter_test

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// checkAccessOrder posts random accesses in batches, and compares them with the same done in
// turn on a slice. All the keys open the same bytes.
func checkAccessOrder(t *testing.T, a, b end, allocated bool, keyCount int) {
	const size, batches, batch = 1 << 20, 12, 40
	random, q, region := rand.New(rand.NewPCG(1, 2)), a.queue(t, 0), b.newRegion(t, size, allocated)
	model, source := make([]byte, size), rig.Pattern(1, 2*size)
	var keys []darter.Key
	for range keyCount {
		keys = append(keys, grantPart(t, region, 0, size, everyRight).Key())
	}
	for range batches {
		var got, want [batch][]byte
		var old [batch]uint64
		for id := range uint64(batch) {
			n := random.IntN(size >> (3 * random.IntN(6)))
			offset := random.IntN(min(size-n, 64) + 1)
			kind := random.IntN(6)
			if kind >= 4 {
				offset = []int{0, 8, 64, 4096, 100 << 10}[random.IntN(5)]
			}
			at, here := keys[random.IntN(keyCount)].At(offset), model[offset:]
			switch kind {
			case 0, 1:
				src := source[random.IntN(size):][:n]
				copy(here, src)
				rig.Check(t, q.Put(id, a.Peer, at, src))
			case 2, 3:
				got[id], want[id] = make([]byte, n), append([]byte(nil), here[:n]...)
				rig.Check(t, q.Get(id, a.Peer, got[id], at))
			case 4:
				old[id] = binary.NativeEndian.Uint64(here)
				binary.NativeEndian.PutUint64(here, old[id]+id)
				rig.Check(t, q.FetchAdd(id, a.Peer, at, id))
			default:
				miss := random.Uint64N(2)
				if old[id] = binary.NativeEndian.Uint64(here); miss == 0 {
					binary.NativeEndian.PutUint64(here, id)
				}
				rig.Check(t, q.CompareSwap(id, a.Peer, at, old[id]+miss, id))
			}
			if random.IntN(8) == 0 {
				q.Submit()
			}
		}
		rig.Check(t, q.Flush(batch, a.Peer))
		done := completeAll(t, q, batch+1)
		for id := range uint64(batch) {
			if rig.Check(t, done[id].Err); done[id].Old != old[id] {
				t.Fatalf("access %d found %#x, not %#x", id, done[id].Old, old[id])
			}
			same(t, got[id], want[id])
		}
		same(t, peek(region.Bytes()), model)
	}
}

func TestAccessesKeepTheirOrder(t *testing.T) {
	onEveryMemory(t, func(t *testing.T, a, b end, allocated bool) { checkAccessOrder(t, a, b, allocated, 1) })
}

// An adapter may carry out an atomic before it has answered an earlier read.
func TestAtomicIsFencedBehindAGetOfItsWord(t *testing.T) {
	adapter := mimic{Wire: "roce", HostAtomics: true}.Open(t)
	a, b := pair(t, insistOn(adapter.Device))
	key, q := b.grant(t, make([]byte, 128), everyRight).Key(), a.queue(t, 0)
	rig.Check(t, errorOf(a.FetchAdd(rig.Context(t), key.At(0), 1))) // this fetches the device's key
	for _, c := range []struct{ word, fenced int }{{64, 0}, {56, 1}} {
		rig.Check(t, q.Get(0, a.Peer, make([]byte, 64), key.At(0)), q.FetchAdd(1, a.Peer, key.At(c.word), 1))
		done := completeAll(t, q, 2)
		if rig.Check(t, done[0].Err, done[1].Err); adapter.FencedAtomics.Load() != int64(c.fenced) {
			t.Fatalf("after that on the word at %d, %d atomics were fenced", c.word, adapter.FencedAtomics.Load())
		}
	}
}

func TestAtomicsOfAllPeersAndTheTargetInterlock(t *testing.T) {
	t.Run("software", func(t *testing.T) {
		checkInterlock(t, 400, disguised(t, "adapter", openIWARP, withoutHostAtomics), darter.Options{Transport: "shm"},
			darter.Options{Transport: "shm", DisableOffload: true}, darter.Options{Transport: "iwarp"}, darter.Options{Transport: "roce"})
	})
	adaptertest.OnReal(t, func(t *testing.T, device *verbs.Device) {
		checkInterlock(t, 100, device, insistOn(device), darter.Options{Transport: "shm"})
	})
}

// checkInterlock has a word counted up by its owner, by a peer on the adapter, and by further peers.
func checkInterlock(t *testing.T, rounds uint64, adapter *verbs.Device, others ...darter.Options) {
	ctx, target := rig.Context(t), end{node: open(t, darter.Options{Devices: []*verbs.Device{adapter}})}
	var peers []end
	for _, options := range append(others, insistOn(adapter)) {
		p, _ := connect(t, open(t, options), target.node)
		peers = append(peers, p)
	}
	for _, allocated := range []bool{false, true} {
		region := target.newRegion(t, 64, allocated)
		at, word := grantPart(t, region, 0, 8, darter.Atomic).Key().At(0), sys.View[atomic.Uint64](region.Bytes())
		// The peers count in the high half, and the target in the low one.
		const one = 1 << 32
		var swapped, finished atomic.Uint64
		var waits []func()
		for _, p := range peers {
			waits = append(waits, aside(t, func() error {
				defer finished.Add(1)
				for range rounds {
					old, err := p.FetchAdd(ctx, at, one)
					if err != nil {
						return err
					}
					found, err := p.CompareSwap(ctx, at, old+one, old+2*one)
					if err != nil {
						return err
					}
					if found == old+one {
						swapped.Add(1)
					}
				}
				return nil
			}))
		}
		var own uint64
		for ; finished.Load() < uint64(len(peers)); own++ {
			if word.Add(1); runtime.GOMAXPROCS(0) == 1 {
				time.Sleep(50 * time.Microsecond) // or the scheduler would hardly ever look at the network
			}
			runtime.Gosched()
		}
		for _, wait := range waits {
			wait()
		}
		if want := (uint64(len(peers))*rounds+swapped.Load())*one + own; word.Load() != want {
			t.Fatalf("the word is %#x, not %#x", word.Load(), want)
		}
	}
}

// Nothing but the connection orders the two goroutines and the target's device, so this is for the race detector too.
func TestPeersTakeTurnsAtGrantedMemory(t *testing.T) {
	const rounds = 50
	test := func(t *testing.T, options darter.Options) {
		ctx, memory := rig.Context(t), make([]byte, 64)
		a, b := pair(t, options)
		key := b.grant(t, memory, darter.Write).Key()
		cleared := aside(t, func() error {
			for range rounds {
				if _, err := b.Recv(ctx, 0, nil); err != nil {
					return err
				}
				clear(memory)
				if err := b.Send(ctx, 0, nil); err != nil {
					return err
				}
			}
			return nil
		})
		for i := range uint64(rounds) {
			src := rig.Pattern(i, len(memory))
			rig.Check(t, a.Put(ctx, key.At(0), src))
			same(t, memory, src)
			rig.Check(t, a.Send(ctx, 0, nil))
			_, err := a.Recv(ctx, 0, nil)
			rig.Check(t, err)
			same(t, memory, make([]byte, len(memory)))
		}
		cleared()
	}
	onEveryPath(t, test)
	insideTLS(t, test)
}
