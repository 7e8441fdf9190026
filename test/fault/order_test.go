//go:build linux

package fault

import (
	"bytes"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// Nothing but the peer's answer orders the test after the target's device, and nothing but the next
// request orders the device after the test. The race detector must see both.
func TestCompletionOrdersTheTargetsMemory(t *testing.T) {
	const size, rounds = 64, 50
	rig.Each(t, dataPaths, func(t *testing.T, tr transport) {
		client, server := tr.host(t), tr.host(t)
		source, target, e := client.Heap(size), server.Heap(size), client.NewEnd()
		e.Join(server.NewEnd(), server.ListenLocally())
		write := rig.Request(verbs.OpWrite, source, size, target.Remote(0))
		flush := rig.Request(verbs.OpRead, client.Heap(1), 1, target.Remote(0)) // on iWARP, a write completes early
		for i := range uint64(rounds) {
			copy(source.Bytes(), rig.Pattern(i, size))
			if e.Do(write, flush); !bytes.Equal(target.Bytes(), source.Bytes()) {
				t.Fatalf("the bytes of write %d are missing after the read behind it", i)
			}
		}
	})
}
