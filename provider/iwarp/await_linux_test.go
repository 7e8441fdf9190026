package iwarp_test

import (
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

func TestAwaitingAReceiveCostsNoCPU(t *testing.T) {
	rig.Alone(t, func() {
		h, sender, receiver := awaitingPair(t, iwarp.CRCNever)
		const size = 128 << 10 // more than one read takes, so that the socket stays readable
		memory := h.Heap(2 * size)
		sender.Post(rig.Request(verbs.OpSend, memory, size, verbs.Remote{}))
		rig.WantIdle(t, "while a message waits")
		receiver.Receive(0, memory.Slice(size, size))
		receiver.Succeed()
	})
}
