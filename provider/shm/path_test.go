//go:build linux

package shm

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/channel/channeltest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/message"
	"github.com/darter-rdma/darter/verbs"
)

// Every path gives the same results, so only these tests would notice if a fast one
// were never taken.

func allocated(h host, size int) *verbs.MR { return h.Alloc(size) }

func onHeap(h host, size int) *verbs.MR { return h.Heap(size) }

func inAllocation(h host, size int) *verbs.MR { return h.Register(h.Alloc(size + 64).Bytes()[64:]) }

func TestDirectAccessNeedsNoTarget(t *testing.T) {
	const size = 3*directStep + 5
	for name, test := range map[string]struct {
		options Options
		region  func(host, int) *verbs.MR
		direct  bool
	}{
		"allocated":        {Options{}, allocated, true},
		"in-an-allocation": {Options{}, inAllocation, true},
		"heap":             {Options{}, onHeap, false},
		"mapping-disabled": {Options{DisableMapping: true}, allocated, false},
	} {
		t.Run(name, func(t *testing.T) {
			want := rig.Pattern(1, size)
			binary.NativeEndian.PutUint64(want, 7)
			target := rig.Declare(t, "target", func(parent *rig.Pipe) {
				h := newHost(t, test.options)
				mr := test.region(h, size)
				h.acceptParent(parent)
				rig.Tell(parent, mr.Remote(0))
				if parent.Linger(); test.direct && !bytes.Equal(mr.Bytes(), want) {
					t.Error("the target doesn't see what was stored")
				}
			}).Start()
			h := newHost(t, Options{})
			e, at, local := h.connectChild(target), rig.Hear[verbs.Remote](target.Pipe), h.Heap(size)
			e.Do(rig.Request(verbs.OpRead, local, 8, at), rig.Probe) // the first access earns the grant
			target.Freeze()

			if !test.direct {
				e.Post(rig.Request(verbs.OpWrite, local, 8, at))
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
				defer cancel()
				_, err := e.CQ.Wait(ctx, make([]verbs.Completion, 1))
				rig.Is(t, err, context.DeadlineExceeded)
				target.Thaw()
				e.Succeed()
				return
			}
			copy(local.Bytes(), want)
			add, swap := rig.Request(verbs.OpFetchAdd, local, 8, at), rig.Request(verbs.OpCompareSwap, local, 8, at)
			add.Add, swap.Compare, swap.Swap = 3, 3, 7
			e.Do(rig.Request(verbs.OpWrite, local, size, at),
				verbs.SendRequest{Op: verbs.OpWrite, Inline: make([]byte, 8), Remote: at}, add, swap)
			clear(local.Bytes())
			if e.Do(rig.Request(verbs.OpRead, local, size, at)); !bytes.Equal(local.Bytes(), want) {
				t.Error("the loads don't see what was stored")
			}
		})
	}
}

// The message is far larger than the arena, so the receiver must fetch it itself.
func TestLentMessageNeedsNoSender(t *testing.T) {
	const size = 16 * arenaSize
	for name, test := range map[string]struct {
		options Options
		region  func(host, int) *verbs.MR
	}{
		"process-read": {Options{}, onHeap},
		"segment":      {Options{DisableProcessReads: true}, allocated},
	} {
		t.Run(name, func(t *testing.T) {
			sender := rig.Declare(t, "sender", func(parent *rig.Pipe) {
				h := newHost(t, test.options)
				source, e := test.region(h, size), h.acceptParent(parent)
				copy(source.Bytes(), rig.Pattern(1, size))
				e.Do(rig.Request(verbs.OpSend, source, minInSegment, verbs.Remote{}), rig.Probe)
				e.Post(rig.Request(verbs.OpSend, source, size, verbs.Remote{}))
				parent.Signal()
				parent.Linger()
			}).Start()
			h := newHost(t, test.options)
			e, inbox := h.connectChild(sender), h.Heap(size)
			e.Receive(0, inbox.Slice(0, size))
			e.Succeed()
			if sender.Await(); !test.options.DisableProcessReads {
				needProcessReads(t, e)
			}
			sender.Freeze()
			e.Receive(1, inbox.Slice(0, size))
			if e.Succeed(); !bytes.Equal(inbox.Bytes(), rig.Pattern(1, size)) {
				t.Error("the message arrived changed")
			}
		})
	}
}

func TestCarriers(t *testing.T) {
	for name, test := range map[string]struct {
		options Options
		region  func(host, int) *verbs.MR
		size    int
		want    carrier
	}{
		"tiny":                   {Options{}, allocated, bodySize, inBody},
		"small":                  {Options{}, allocated, bodySize + 1, inArena},
		"allocated":              {Options{}, allocated, minInSegment, inSegment},
		"in-an-allocation":       {Options{}, inAllocation, minInSegment, inSegment},
		"medium-heap":            {Options{}, onHeap, minInProcess - 1, inArena},
		"large-heap":             {Options{}, onHeap, minInProcess, inProcess},
		"mapping-disabled":       {Options{DisableMapping: true}, allocated, minInProcess, inProcess},
		"process-reads-disabled": {Options{DisableProcessReads: true}, onHeap, 4 * minInProcess, inArena},
	} {
		t.Run(name, func(t *testing.T) {
			// An option at one end binds both.
			a, b := newHost(t, Options{}), newHost(t, test.options)
			owner, peer := join(a, b)
			if test.want == inProcess {
				needProcessReads(t, peer)
			}
			source, sink := test.region(a, test.size), b.Heap(test.size)
			check := func(what string, w *writer) {
				owner.paused(func() {
					if got := w.slot(w.sent - 1).carrier; got != test.want {
						t.Errorf("a %s took carrier %d, want %d", what, got, test.want)
					}
				})
			}
			write := rig.Request(verbs.OpWrite, source, test.size, sink.Remote(0))
			owner.Do(write, rig.Probe, write) // the first offers the segment
			check("write", &owner.conn.requests)
			peer.Do(rig.Request(verbs.OpRead, sink, test.size, source.Remote(0)))
			check("read's response", &owner.conn.responses)
		})
	}
}

func TestEveryWayCarriesTheBytes(t *testing.T) {
	const size, skew = 3*maxLent + 77, 5
	for chosen := range ways {
		a, b := newHost(t, Options{}), newHost(t, Options{})
		owner, peer := join(a, b)
		owner.paused(func() { owner.conn.requests.pace.way, owner.conn.responses.pace.way = chosen, chosen })
		source, written, read := a.Heap(size+skew), b.Heap(size), b.Heap(size)
		_, _ = rand.NewChaCha8([32]byte{byte(chosen)}).Read(source.Bytes())
		owner.Do(verbs.SendRequest{Op: verbs.OpWrite, Local: []verbs.Piece{source.Slice(skew, size)}, Remote: written.Remote(0)})
		peer.Do(rig.Request(verbs.OpRead, read, size, source.Remote(skew)))
		if want := source.Bytes()[skew:]; !bytes.Equal(written.Bytes(), want) || !bytes.Equal(read.Bytes(), want) {
			t.Errorf("way %d changed the bytes", chosen)
		}
	}
}

// A stream's bytes lie in no region, and between distant cores they go at half the speed if they aren't paced.
func TestWhatCannotBeLentIsPacedToo(t *testing.T) {
	const skew = 5
	for chosen := range ways {
		client := channeltest.NewClient(t)
		from, to := join(newHost(t, Options{}), newHost(t, Options{}))
		sender, receiver := from.offload(t, channeltest.NewClient(t)), to.offload(t, client)
		pace := &from.conn.requests.pace
		pace.way = chosen
		payload := rig.Pattern(1, maxInArena+skew)[skew:]
		client.Expect(&client.Inlet.Own, 1, len(payload))
		if !sender.Send(message.Tagged, 1, payload, false) || pace.sent != len(payload) {
			t.Errorf("way %d: the pace has counted %d bytes of %d", chosen, pace.sent, len(payload))
		}
		if !pace.copied {
			t.Errorf("way %d: the pace hasn't noted that the bytes were copied", chosen)
		}
		receiver.Link().Advance()
		if len(client.Messages) != 1 || !bytes.Equal(client.Messages[0].Bytes, payload) {
			t.Errorf("way %d lost or changed the bytes", chosen)
		}
		sender.End(nil)
		receiver.End(nil)
		sender.Link().Release()
		receiver.Link().Release()
	}
}
