package iwarp

import (
	"math"
	"testing"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// Each of DDP's queues numbers its messages in 32 bits, which a busy connection uses up in a quarter of an hour.
func TestSequenceNumbersWrap(t *testing.T) {
	const rounds = 8
	host := rig.NewHost(t, func() (*verbs.Device, error) { return Open(Options{}) })
	near, far := host.NewEnd(), host.NewEnd()
	near.Join(far, host.ListenLocally())
	near.Do(rig.Probe)
	for _, end := range []*rig.End{near, far} {
		q := driver.Behind(end.QP).(*qp)
		q.Link.Lock()
		c := q.Conn().(*conn)
		for queue := range c.sentMSN {
			c.sentMSN[queue] += math.MaxUint32 - rounds/2
			c.receivedMSN[queue] += math.MaxUint32 - rounds/2
		}
		q.Link.Unlock()
	}

	word, result := host.Heap(8), host.Heap(16)
	for round := range uint64(rounds) {
		far.Receive(round)
		add := rig.Request(verbs.OpFetchAdd, result, 8, word.Remote(0))
		add.Add = 1
		read := verbs.SendRequest{Op: verbs.OpRead, Local: []verbs.Piece{result.Slice(8, 8)}, Remote: word.Remote(0)}
		near.Do(add, read, verbs.SendRequest{Op: verbs.OpSend})
		got := *sys.View[[2]uint64](rig.Snapshot(result, near))
		if received := far.Succeed().ID; received != round || got != [2]uint64{round, round + 1} {
			t.Fatalf("round %d: receive %d has completed, and the atomic and the read found %v", round, received, got)
		}
	}
}
