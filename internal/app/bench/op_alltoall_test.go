//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/launcher/pmitest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/job"
)

func TestAllToAllFindsWrongMessages(t *testing.T) {
	right := order{Case: Case{Op: AllToAll, Mode: Rate, Size: 100, Blocks: 1, Window: 4, Memory: Heap}, Exchanges: 2}
	start := func(rank string) *exchanger {
		t.Setenv("RANK", rank)
		j, err := job.Join(rig.Context(t), job.Options{})
		rig.Check(t, err)
		t.Cleanup(func() {
			j.Abort(nil)
			_ = j.Close()
		})
		x, err := newExchanger(rig.Context(t), j)
		rig.Check(t, err)
		rig.Check(t, x.allocate(right.Case))
		x.prepare(right)
		return x
	}
	role := rig.Declare(t, "liar", func(parent *rig.Pipe) {
		x := start("1")
		source, _ := x.buffers(1)
		source[99]++
		rig.Check(t, x.exchange(rig.Context(t), 0, 1), x.peers[0].Send(rig.Context(t), 2, source))
		parent.Linger()
	})
	t.Setenv("WORLD_SIZE", "2")
	t.Setenv("MASTER_ADDR", pmitest.Loopback())
	t.Setenv("MASTER_PORT", fmt.Sprint(10_000+rand.IntN(20_000)))
	role.Start()
	x := start("0")
	want := func(err error, text string) {
		t.Helper()
		if rig.Is(t, err, errMismatch); !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %q, and should have %q", err, text)
		}
	}
	want(x.verify(right), "byte 0 of 100")
	rig.Check(t, x.exchange(rig.Context(t), 0, 1))
	want(x.verify(right), "byte 99 of 100")
	want(x.exchange(rig.Context(t), 1, 2), "rank 1 sent 100 bytes of exchange 2, in place of 100 bytes of exchange 1")
	if err := x.checkMemory(Case{Size: MaxSize + 1}); err == nil {
		t.Error("the limit on memory isn't kept")
	}
}
