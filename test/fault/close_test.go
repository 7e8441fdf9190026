//go:build linux

package fault

import (
	"bytes"
	"context"
	"os"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func TestUnansweredDisconnect(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		h := tr.host(t)
		frozen := func() (client, *rig.Process) {
			peer := role.Start()
			c := visit(t, h, peer)
			peer.Freeze()
			return c, peer
		}

		c, _ := frozen()
		ctx, cancel := context.WithTimeout(t.Context(), shortTimeout)
		defer cancel()
		rig.Is(t, rig.Bounded(t, func() error { return c.QP.Disconnect(ctx) }), context.DeadlineExceeded)
		rig.Is(t, c.QP.Err(), verbs.ErrDisconnected)
		rig.Check(t, rig.Bounded(t, c.QP.Close))

		c, peer := frozen()
		c.SetTimeout(shortTimeout)
		rig.Is(t, rig.Bounded(t, func() error { return c.QP.Disconnect(t.Context()) }), verbs.ErrTimeout)
		peer.Kill()

		// With no deadline at all, only the peer's answer can end the wait.
		c, peer = frozen()
		c.SetTimeout(0)
		result := make(chan error, 1)
		go func() { result <- c.QP.Disconnect(t.Context()) }()
		rig.Is(t, c.Failure(), verbs.ErrDisconnected)
		peer.Thaw()
		rig.Check(t, rig.Bounded(t, func() error { return <-result }))
	})
}

func TestUnansweredClose(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		peer := declareServer(t, tr, "server", hugeMessage).Start()
		h := tr.host(t)
		c, local := visit(t, h, peer), h.Alloc(hugeMessage)
		c.SetTimeout(0)
		peer.Freeze()
		c.Post(rig.Request(verbs.OpSend, local, hugeMessage, verbs.Remote{}))

		rig.Check(t, rig.Bounded(t, c.QP.Close))
		if status := c.Next().Status; status != verbs.StatusFlushed {
			t.Errorf("the send ended with %q", status)
		}
		for _, closeNext := range []func() error{local.Close, c.CQ.Close, h.PD.Close, h.Device.Close} {
			rig.Check(t, rig.Bounded(t, closeNext))
		}
		peer.Kill()
	})
}

const (
	lastMessages = 128
	lastSize     = 64 << 10
)

// declareLastWords declares a receiver, and a sender that exits as soon as its
// sends have completed and Close has returned. If hasty, it waits for only one.
func declareLastWords(t *testing.T, tr transport, hasty bool) (receiver, sender rig.Role) {
	payload := func() []byte { return rig.Pattern(1, lastMessages*lastSize) }
	receiver = rig.Declare(t, "receiver", func(parent *rig.Pipe) {
		h := tr.host(t)
		inbox, ln, end := h.Heap(lastMessages*lastSize), h.ListenLocally(), h.NewEnd()
		for i := range lastMessages {
			end.Receive(uint64(i), inbox.Slice(i*lastSize, lastSize))
		}
		rig.Tell(parent, ln.Addr().String())
		end.Accept(ln)
		parent.Signal()
		sent := rig.Hear[int](parent)
		for range sent {
			end.Succeed()
		}
		rig.Is(t, end.Failure(), verbs.ErrDisconnected)
		if n := sent * lastSize; !bytes.Equal(inbox.Bytes()[:n], payload()[:n]) {
			t.Error("the messages arrived changed")
		}
	})
	sender = rig.Declare(t, "sender", func(parent *rig.Pipe) {
		h := tr.host(t)
		outbox, end := h.Register(payload()), h.NewEnd().Connect(rig.Hear[string](parent))
		parent.Await()
		for i := range lastMessages {
			end.Post(verbs.SendRequest{Op: verbs.OpSend, Local: []verbs.Piece{outbox.Slice(i*lastSize, lastSize)}})
		}
		sent := 0
		for i := range lastMessages {
			if hasty && i == 1 {
				// Close says so if the frozen peer's TCP hasn't taken all that completed.
				if err := end.QP.Close(); err != nil {
					rig.Is(t, err, verbs.ErrTimeout)
				}
			}
			if end.Next().Status == verbs.StatusSuccess {
				sent++
			}
		}
		rig.Check(t, end.QP.Close())
		rig.Tell(parent, sent)
		os.Exit(0)
	})
	return receiver, sender
}

func startLastWords(receiverRole, senderRole rig.Role) (receiver, sender *rig.Process) {
	receiver, sender = receiverRole.Start(), senderRole.Start()
	rig.Tell(sender.Pipe, rig.Hear[string](receiver.Pipe))
	receiver.Await()
	receiver.Freeze()
	sender.Signal()
	return receiver, sender
}

func TestSenderExitsBeforeSlowReceiver(t *testing.T) {
	rig.Each(t, dataPaths, func(t *testing.T, tr transport) {
		receiver, sender := startLastWords(declareLastWords(t, tr, false))
		for range 20 {
			time.Sleep(10 * time.Millisecond)
			receiver.Thaw()
			time.Sleep(200 * time.Microsecond)
			receiver.Freeze()
		}
		receiver.Thaw()
		if sent := rig.Hear[int](sender.Pipe); sent != lastMessages {
			t.Fatalf("%d of %d sends succeeded", sent, lastMessages)
		}
		sender.Wait()
		rig.Tell(receiver.Pipe, lastMessages)
	})
}

// Only on iWARP can a send complete while its receiver is frozen.
func TestSenderExitsBeforeFrozenReceiver(t *testing.T) {
	t.Parallel()
	receiver, sender := startLastWords(declareLastWords(t, overIWARP, true))
	sent := rig.Hear[int](sender.Pipe)
	if sender.Wait(); sent == 0 {
		t.Fatal("no send succeeded")
	}
	receiver.Thaw()
	rig.Tell(receiver.Pipe, sent)
}
