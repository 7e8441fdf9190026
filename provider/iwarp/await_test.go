package iwarp_test

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

func awaitingPair(t *testing.T, crc iwarp.CRCMode) (h *rig.Host, sender, receiver *rig.End) {
	h = rig.NewHost(t, opener(iwarp.Options{AwaitReceives: true, CRC: crc}))
	sender, receiver = h.NewEnd(), h.NewEnd()
	sender.Join(receiver, h.ListenLocally())
	return h, sender, receiver
}

func TestMessagesAwaitReceives(t *testing.T) {
	rig.Each(t, []iwarp.CRCMode{iwarp.CRCNever, iwarp.CRCAlways}, func(t *testing.T, crc iwarp.CRCMode) {
		h, sender, receiver := awaitingPair(t, crc)
		const most = 1 << 20
		source, sink, target := h.Register(rig.Pattern(1, most)), h.Heap(most), h.Heap(8)
		sizes := []int{0, 1, 60_000, 8, most, 20_000, 0, most}
		for _, size := range sizes {
			sender.Post(rig.Request(verbs.OpSend, source, size, verbs.Remote{}), rig.Request(verbs.OpWriteImmediate, source, 8, target.Remote(0)))
		}
		for _, size := range sizes {
			for _, want := range []verbs.Completion{{Op: verbs.OpRecv, Len: size}, {Op: verbs.OpRecvWrite, Len: 8}} {
				time.Sleep(time.Millisecond) // lets the message come first
				receiver.Receive(0, sink.Slice(0, most))
				if c := receiver.Succeed(); c.Op != want.Op || c.Len != want.Len || !bytes.Equal(sink.Bytes()[:size], source.Bytes()[:size]) {
					t.Fatalf("got %+v, want %+v and its bytes", c, want)
				}
			}
			clear(sink.Bytes())
		}
	})
}

func TestAwaitingAReceiveIsBounded(t *testing.T) {
	rig.Each(t, []string{"idle", "writing"}, func(t *testing.T, meanwhile string) {
		h, sender, receiver := awaitingPair(t, iwarp.CRCNever)
		memory := h.Heap(16)
		sender.Do(verbs.SendRequest{Op: verbs.OpSend})
		receiver.SetTimeout(200 * time.Millisecond)
		for beats := 0; meanwhile == "writing" && receiver.QP.Err() == nil; beats++ {
			if beats == 100 {
				t.Fatal("this end's own writes prolong the wait")
			}
			receiver.Post(rig.Request(verbs.OpWrite, memory, 8, memory.Remote(8)))
			time.Sleep(30 * time.Millisecond)
		}
		err := receiver.Failure()
		if fault, ok := errors.AsType[*verbs.QPError](err); !ok || fault.Status != verbs.StatusReceiverNotReady ||
			!strings.HasPrefix(fault.Reason, "a message waited") {
			t.Errorf("the receiver's error is %v", err)
		}
		err = sender.Failure()
		if fault, ok := errors.AsType[*verbs.QPError](err); !ok || fault.Status != verbs.StatusReceiverNotReady {
			t.Errorf("the sender's error is %v", err)
		}
	})
}
