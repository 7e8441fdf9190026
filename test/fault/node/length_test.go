//go:build linux && (amd64 || arm64)

package node

import (
	"context"
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

const (
	// A giant buffer is one window of memory over and over, and then a tail of its own, which
	// lies past 2 GiB. So it takes little memory, and fits in the cache.
	window    = 1<<20 + 64<<10
	giantBody = (2<<30/window + 1) * window
	giantTail = 12345
	giantSize = giantBody + giantTail
)

type giant []byte

func newGiant(t *testing.T) giant {
	const protection = unix.PROT_READ | unix.PROT_WRITE
	g, err := unix.Mmap(-1, 0, giantSize, protection, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, unix.Munmap(g)) })
	fd, err := unix.MemfdCreate("giant", unix.MFD_CLOEXEC)
	rig.Check(t, err, unix.Ftruncate(fd, window))
	for offset := 0; offset < giantBody; offset += window {
		if _, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(sys.Address(g[offset:])), window, protection,
			unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE, uintptr(fd), 0); errno != 0 {
			t.Fatal(errno)
		}
	}
	rig.Check(t, unix.Close(fd))
	return g
}

func (g giant) fill(seed uint64) {
	copy(g, rig.Pattern(seed, window))
	copy(g[giantBody:], rig.Pattern(^seed, giantTail))
}

func (g giant) check(t *testing.T, what string, seed uint64) {
	t.Helper()
	same(t, what, g[:window], rig.Pattern(seed, window))
	same(t, "the tail of "+what, g[giantBody:], rig.Pattern(^seed, giantTail))
}

// Puts and gets are cut up in the same way with offload and without.
func TestLengthsPast2GiB(t *testing.T) {
	inTurn(t, rig.Usually([]path{overShm, {"shm", true}, overIWARP, overRoCE}, path{"iwarp", true}, path{"roce", true}, shared), func(t *testing.T, p path) {
		receiver := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
			g := newGiant(t)
			ctx, node := t.Context(), p.open(t)
			peer := join(t, node, parent)
			region, err := node.Register(g)
			rig.Check(t, err)
			rig.Tell(parent, grantAll(t, region).Key())

			_, err = peer.Recv(ctx, tagData, g[:short])
			if truncated, ok := errors.AsType[*darter.TruncatedError](err); !ok || truncated.Len != giantSize {
				t.Errorf("a short receive ended with %v", err)
			}
			m, err := peer.Recv(ctx, tagData, g)
			if rig.Check(t, err); m.Len != giantSize || peer.Stats().BytesReceived != giantSize+short {
				t.Errorf("the message has %d bytes, and the counters are %+v", m.Len, peer.Stats())
			}
			g.check(t, "the message", 1)
			parent.Signal()
			parent.Linger()
		}).Start()
		g := newGiant(t)
		ctx, cancel := context.WithTimeout(t.Context(), 6*rig.Patience)
		defer cancel()
		peer := host(t, p.open(t), receiver.Pipe)
		key := rig.Hear[darter.Key](receiver.Pipe)
		g.fill(1)
		rig.Check(t, peer.Send(ctx, tagData, g), peer.Send(ctx, tagData, g))
		receiver.Await()

		tail := make([]byte, giantTail)
		rig.Check(t, peer.Get(ctx, tail, key.At(giantBody)))
		same(t, "a get from past 2 GiB", tail, g[giantBody:])
		rig.Is(t, peer.Put(ctx, key.At(1), g), darter.ErrAccess)
		rig.Is(t, peer.Get(ctx, tail[:1], key.At(1<<32)), darter.ErrAccess)
		if !p.plain {
			g.fill(2)
			rig.Check(t, peer.Put(ctx, key.At(0), g))
			g.fill(3)
			rig.Check(t, peer.Get(ctx, g, key.At(0)))
			g.check(t, "the put and the get", 2)
		}
	})
}
