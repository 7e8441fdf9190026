package object_test

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
)

// onEachTransport runs a test that starts processes.
func onEachTransport(t *testing.T, test func(*testing.T, darter.Options)) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		t.Run(transport, func(t *testing.T) { test(t, darter.Options{Transport: transport}) })
	}
	onRealAdapter(t, test)
}

// accept listens, tells the other process where, and waits for it to dial.
func accept(t *testing.T, options darter.Options, other *rig.Pipe) end {
	rig.UseSparePort(t)
	node := open(t, options)
	ln, err := node.Listen(adaptertest.AnyPort(t))
	rig.Check(t, err)
	rig.Tell(other, ln.Addr().String())
	peer, err := ln.Accept(rig.Context(t))
	rig.Check(t, err)
	return end{peer, node}
}

func dial(t *testing.T, options darter.Options, address string) end {
	node := open(t, options)
	peer, err := node.Dial(rig.Context(t), address)
	rig.Check(t, err)
	return end{peer, node}
}

func TestAKilledSender(t *testing.T) {
	onEachTransport(t, func(t *testing.T, options darter.Options) {
		sender := rig.Declare(t, "sender", func(parent *rig.Pipe) {
			rig.Check(t, <-sending(t, accept(t, options, parent), newModel(1, 1<<20)))
		}).Start()
		e := dial(t, options, rig.Hear[string](sender.Pipe))
		var got model
		err := object.Recv(rig.Context(t), e.Peer, tag, &got, placing(func() error { sender.Kill(); return nil }))
		if rig.Is(t, err, darter.ErrDisconnected); got.Tensors != nil {
			t.Error("a failure has changed the value")
		}
	})
}

func TestAKilledReceiver(t *testing.T) {
	onEachTransport(t, func(t *testing.T, options darter.Options) {
		receiver := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
			e := accept(t, options, parent)
			rig.Check(t, object.Recv(rig.Context(t), e.Peer, tag, new(model), placing(func() error {
				parent.Signal()
				parent.Linger()
				return nil
			})))
		}).Start()
		sent := sending(t, dial(t, options, rig.Hear[string](receiver.Pipe)), newModel(1, 1<<20))
		receiver.Await()
		receiver.Kill()
		rig.Is(t, <-sent, darter.ErrDisconnected)
	})
}

// resident returns a figure of this process's memory, in bytes.
func resident(t *testing.T, name string) (kiB int) {
	_, line, _ := strings.Cut(rig.ProcFile(t, os.Getpid(), "status"), name+":")
	_, err := fmt.Sscan(line, &kiB)
	rig.Check(t, err)
	return kiB << 10
}

// rise returns how far the peak of resident memory lies above what it was before the work.
func rise(t *testing.T, work func()) int {
	before := resident(t, "VmRSS")
	work()
	return resident(t, "VmHWM") - before
}

func TestAGibibyteIsNotCopied(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector's shadow memory is several times the object")
	}
	const members = 64
	word := func(member, i int) uint64 { return uint64(member<<24|i) * 0x9e3779b97f4a7c15 }
	type weights struct{ Layers map[int][]uint64 }

	onEachTransport(t, func(t *testing.T, options darter.Options) {
		total := 1 << 30
		if adaptertest.IsReal(t) { // which may be in an emulated machine with little memory
			total = 64 << 20
		}
		sender := rig.Declare(t, "sender", func(parent *rig.Pipe) {
			value := weights{map[int][]uint64{}}
			for member := range members {
				layer := make([]uint64, total/members/8)
				for i := range layer {
					layer[i] = word(member, i)
				}
				value.Layers[member] = layer
			}
			e := accept(t, options, parent)
			rig.Tell(parent, rise(t, func() { rig.Check(t, <-sending(t, e, value)) }))
		})
		receiver := rig.Declare(t, "receiver", func(parent *rig.Pipe) {
			e := dial(t, options, rig.Hear[string](parent))
			var got weights
			risen := rise(t, func() {
				rig.Check(t, object.Recv(rig.Context(t), e.Peer, tag, &got, object.Options{MaxBytes: total + 1<<20}))
			})
			for member := range members {
				layer := got.Layers[member][:total/members/8]
				for i := range layer {
					if layer[i] != word(member, i) {
						t.Fatalf("word %d of member %d is wrong", i, member)
					}
				}
			}
			rig.Tell(parent, risen)
		})
		from, to := sender.Start(), receiver.Start()
		rig.Tell(to.Pipe, rig.Hear[string](from.Pipe))
		sent, received := rig.Hear[int](from.Pipe), rig.Hear[int](to.Pipe)
		t.Logf("the sender's memory rose by %.1f MiB, and the receiver's by %.4f of the object", float64(sent)/(1<<20), float64(received)/float64(total))
		if sent >= 16<<20 || received > total+max(total/20, 16<<20) {
			t.Error("want under 16 MiB, and little more than the object")
		}
	})
}
