package darter_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

var anyPort = adaptertest.AnyPort

// onEveryPath runs a test on the steady paths, and with peers that keep moving.
func onEveryPath(t *testing.T, test func(*testing.T, darter.Options)) {
	onSteadyPaths(t, test)
	t.Run("moving", func(t *testing.T) { test(t, darter.Options{Sharing: restless}) })
	t.Run("moving-plain", func(t *testing.T) { test(t, darter.Options{Sharing: restlessOnTCP, DisableOffload: true}) })
}

// onSteadyPaths runs a test on each transport, with offload and without, on a mimic of an adapter, and on a real
// one if the environment names it. A rogue needs these: it is deaf, and so would stop in the middle of a move.
func onSteadyPaths(t *testing.T, test func(*testing.T, darter.Options)) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		t.Run(transport, func(t *testing.T) { test(t, darter.Options{Transport: transport}) })
	}
	for _, transport := range rig.Usually([]string{"shm", "iwarp"}, "roce") {
		t.Run(transport+"-plain", func(t *testing.T) { test(t, darter.Options{Transport: transport, DisableOffload: true}) })
	}
	t.Run("shared", func(t *testing.T) { test(t, darter.Options{Sharing: &darter.Sharing{}}) })
	t.Run("like-siw", func(t *testing.T) { test(t, insistOn(slowToPin.Open(t).Device)) })
	adaptertest.OnReal(t, func(t *testing.T, device *verbs.Device) { test(t, insistOn(device)) })
}

// These have open return a node that promotes and demotes its peers all the time.
var restless, restlessOnTCP = &darter.Sharing{Budget: 1000}, &darter.Sharing{Budget: 1000, Transport: "iwarp"}

// open returns a node that must close cleanly when the test ends.
func open(t testing.TB, options darter.Options) *darter.Node {
	t.Helper()
	if options.Sharing != nil || options.Transport == "shm" || options.Transport == "roce" {
		rig.NeedLinux(t, "shm and roce")
	}
	node, err := darter.Open(options)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, node.Close()) })
	if options.Sharing == restless || options.Sharing == restlessOnTCP {
		node.KeepMoving(4 * time.Millisecond)
	}
	return node
}

// An end is a node and its connection to another.
type end struct {
	*darter.Peer
	node *darter.Node
}

func connect(t testing.TB, from, to *darter.Node) (dialled, accepted end) {
	t.Helper()
	ctx := rig.Context(t)
	ln, err := to.Listen(anyPort(t))
	rig.Check(t, err)
	defer func() { rig.Check(t, ln.Close()) }()
	dialled.node, accepted.node = from, to
	dialled.Peer, err = from.Dial(ctx, ln.Addr().String())
	rig.Check(t, err)
	accepted.Peer, err = ln.Accept(ctx)
	rig.Check(t, err)
	return dialled, accepted
}

// pair connects two new nodes.
func pair(t testing.TB, options darter.Options) (a, b end) {
	t.Helper()
	return connect(t, open(t, options), open(t, options))
}

// buffer returns n zeroed bytes, from Alloc or from Go's heap.
func (e end) buffer(t testing.TB, n int, allocated bool) []byte {
	t.Helper()
	if !allocated {
		return make([]byte, n)
	}
	region, err := e.node.Alloc(n + 1)
	rig.Check(t, err)
	return region.Bytes()[:n]
}

// grant opens all of buf.
func (e end) grant(t testing.TB, buf []byte, rights darter.Rights) *darter.Grant {
	t.Helper()
	region, err := e.node.Register(buf)
	rig.Check(t, err)
	grant, err := region.Grant(0, len(buf), rights)
	rig.Check(t, err)
	return grant
}

func (e end) queue(t testing.TB, depth int) *darter.Queue {
	t.Helper()
	q, err := e.node.NewQueue(darter.QueueOptions{Depth: depth})
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, q.Close()) })
	return q
}

// pathless leaves out the counters that depend on the path.
func pathless(s darter.Stats) darter.Stats {
	s.SharedOperations, s.Promotions, s.Demotions, s.DeclinedPromotions, s.Rate = 0, 0, 0, 0, 0
	return s
}

// aside runs a call in another goroutine, and returns a function that waits for its success.
func aside(t testing.TB, call func() error) (wait func()) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() {
		t.Helper()
		rig.Check(t, <-result)
	}
}

func same(t testing.TB, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("%d bytes differ from the %d wanted, from offset %d on", len(got), len(want), at)
	}
}
