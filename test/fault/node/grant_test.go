//go:build linux

package node

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// An access is one use of a key, with a buffer of foreign bytes.
type access func(ctx context.Context, peer *darter.Peer, key darter.Key, buf []byte) error

func longPut(ctx context.Context, peer *darter.Peer, key darter.Key, buf []byte) error {
	return peer.Put(ctx, key.At(0), buf)
}

func shortPut(ctx context.Context, peer *darter.Peer, key darter.Key, buf []byte) error {
	return peer.Put(ctx, key.At(0), buf[:short])
}

func checkedGet(ctx context.Context, peer *darter.Peer, key darter.Key, buf []byte) error {
	err := peer.Get(ctx, buf, key.At(0))
	if err == nil && hasReused(buf[8:]) { // the first word may be a counter
		return errors.New("a get succeeded with bytes from after the revocation")
	}
	return err
}

func increment(ctx context.Context, peer *darter.Peer, key darter.Key, _ []byte) error {
	return errorOf(peer.FetchAdd(ctx, key.At(0), 1))
}

// declareUser declares a role that repeats accesses side by side through the key that it is
// told, until each is refused. It then tells whether its connection has survived.
func declareUser(t *testing.T, p path, size int, accesses ...access) rig.Role {
	return rig.Declare(t, "user", func(parent *rig.Pipe) {
		ctx, peer := t.Context(), join(t, p.open(t), parent)
		key := rig.Hear[darter.Key](parent)
		var results []<-chan error
		for _, access := range accesses {
			buf := filled(size, foreign)
			once := func() error { return access(ctx, peer, key, buf) }
			rig.Check(t, once(), once(), once())
			results = append(results, aside(func() error { return repeat(once) }))
		}
		parent.Signal()
		for _, result := range results {
			rig.Is(t, await(t, "an access", result), darter.ErrKey)
		}
		rig.Tell(parent, peer.Send(ctx, tagData, nil) == nil)
	})
}

// inUse returns a grant once a user is at work on it.
func inUse(t *testing.T, node *darter.Node, region *darter.Region, role rig.Role) (*darter.Grant, *rig.Process) {
	user, grant := role.Start(), grantAll(t, region)
	host(t, node, user.Pipe)
	rig.Tell(user.Pipe, grant.Key())
	user.Await()
	return grant, user
}

// reuse overwrites memory whose grant is revoked, and checks that it stays so until the user
// has ended.
func reuse(t *testing.T, memory []byte, user *rig.Process) {
	t.Helper()
	rig.Fill(memory, reused)
	staysReused(t, memory, user)
}

func staysReused(t *testing.T, memory []byte, user *rig.Process) {
	t.Helper()
	if user.Wait(); !rig.HoldsOnly(memory, reused) {
		t.Error("bytes changed after Revoke had succeeded")
	}
}

func TestRevocationDuringTransfers(t *testing.T) {
	const size = 6 << 20 // more than is in flight at once
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, memoryKinds, func(t *testing.T, kind memoryKind) {
			role := declareUser(t, p, size, longPut, checkedGet, shortPut, increment)
			node := p.open(t)
			region := kind.region(t, node, size)
			grant, user := inUse(t, node, region, role)
			start := time.Now()
			rig.Check(t, grant.Revoke(rig.Context(t)))
			prompt := time.Since(start) < grace
			rig.Fill(region.Bytes(), reused)
			if !rig.Hear[bool](user.Pipe) && prompt {
				t.Error("a peer that gave the key up in time lost its connection")
			}
			staysReused(t, region.Bytes(), user)
		})
	})
}

func TestRevocationWithUserFrozen(t *testing.T) {
	eachMemory(t, func(t *testing.T, p path, kind memoryKind) {
		role := declareUser(t, p, long, longPut, checkedGet, increment)
		node := p.open(t)
		region := kind.region(t, node, long)
		grant, user := inUse(t, node, region, role)
		user.Freeze()
		if err := revokeSoon(t, grant); err != nil {
			if rig.Is(t, err, darter.ErrTimeout); p.transport != "shm" || kind != allocated {
				t.Fatalf("a peer that can't reach the memory holds up its revocation: %v", err)
			}
			user.Thaw()
			rig.Eventually(t, "Revoke succeeds", func() bool { return revokeSoon(t, grant) == nil })
		}
		reuse(t, region.Bytes(), user)
	})
}

func revokeSoon(t *testing.T, grant *darter.Grant) error {
	ctx, cancel := context.WithTimeout(t.Context(), moment)
	defer cancel()
	return rig.Bounded(t, func() error { return grant.Revoke(ctx) })
}

// Only on shm does a peer write to memory by itself, and it spends nearly all of its time so.
func TestRevocationWithWriterFrozenInsideMemory(t *testing.T) {
	const size, attempts = 8 << 20, 50
	rig.Each(t, shmPaths, func(t *testing.T, p path) {
		together(t, []string{"killed", "thawed"}, func(t *testing.T, cure string) {
			role := declareUser(t, p, size, longPut)
			node := p.open(t)
			region := allocated.region(t, node, size)
			memory := region.Bytes()
			for range attempts {
				grant, user := inUse(t, node, region, role)
				clear(memory[:1])
				rig.Eventually(t, "the puts go on", func() bool { return memory[0] == foreign })
				user.Freeze()
				err := revokeSoon(t, grant)
				if err == nil {
					reuse(t, memory, user)
					continue
				}
				rig.Is(t, err, darter.ErrTimeout)
				rig.Is(t, rig.Bounded(t, region.Close), darter.ErrTimeout) // so the memory stays
				if cure == "killed" {
					user.Kill()
				} else {
					user.Thaw()
				}
				rig.Check(t, grant.Revoke(rig.Context(t)))
				reuse(t, memory, user)
				rig.Check(t, region.Close())
				return
			}
			t.Fatalf("Revoke never reported a frozen writer, in %d attempts", attempts)
		})
	})
}

// The target checks all of the bytes the moment that it hears of them.
func TestNoticeFollowsItsData(t *testing.T) {
	const rounds = 90
	pattern := func() []byte { return rig.Pattern(1, long+rounds) }
	lengths := []int{1, 33, 3000, medium + 1, long}
	rig.Each(t, paths, func(t *testing.T, p path) {
		rig.Each(t, memoryKinds, func(t *testing.T, kind memoryKind) {
			target := rig.Declare(t, "target", func(parent *rig.Pipe) {
				ctx, node, pattern := rig.Context(t), p.open(t), pattern()
				peer, region := join(t, node, parent), kind.region(t, node, long)
				rig.Tell(parent, grantAll(t, region).Key())
				for round := range rounds {
					n := lengths[round%len(lengths)]
					rig.Check(t, errorOf(peer.Recv(ctx, uint64(round), nil)))
					same(t, "the end of a put", region.Bytes()[n-1:n], pattern[round:][n-1:n])
					same(t, "a put", region.Bytes()[:n], pattern[round:][:n])
					rig.Check(t, peer.Send(ctx, tagEchoed, nil))
				}
			}).Start()
			ctx, node, pattern := rig.Context(t), p.open(t), pattern()
			peer, q := host(t, node, target.Pipe), newQueue(t, node, 2)
			at := rig.Hear[darter.Key](target.Pipe).At(0)
			for round := range rounds {
				data, tag, posts := pattern[round:][:lengths[round%len(lengths)]], uint64(round), round%3
				switch posts {
				case 0:
					rig.Check(t, peer.PutNotify(ctx, at, data, tag))
				case 1:
					rig.Check(t, q.PutNotify(0, peer, at, data, tag))
				case 2:
					rig.Check(t, q.Put(0, peer, at, data), q.Send(0, peer, tag, nil))
				}
				for range posts {
					rig.Check(t, next(ctx, t, q).Err)
				}
				rig.Check(t, errorOf(peer.Recv(ctx, tagEchoed, nil)))
			}
			target.Wait()
		})
	})
}
