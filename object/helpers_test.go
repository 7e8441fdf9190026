package object_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/object"
	"github.com/darter-rdma/darter/verbs"
)

const (
	tag = 7
	// large is the size of the smallest member that is lent.
	large = 32 << 10
)

var defaults object.Options

// An end is a node and its connection to another.
type end struct {
	*darter.Peer
	node *darter.Node
}

// onEveryPath runs a test between two new nodes, with each of withEveryOptions, and on an adapter
// that has no locked memory left.
func onEveryPath(t *testing.T, test func(t *testing.T, a, b end)) {
	withEveryOptions(t, func(t *testing.T, options darter.Options) {
		a, b := pair(t, options)
		test(t, a, b)
	})
	t.Run("nothing-to-pin", func(t *testing.T) {
		adapter := adaptertest.Mimic{Wire: "iwarp"}.Open(t)
		a, b := pair(t, insistOn(adapter.Device))
		adapter.Allow(8) // for a grant of one word, and less than any head
		test(t, a, b)
	})
}

// withEveryOptions runs a test on each transport, with offload and without, and on adapters.
func withEveryOptions(t *testing.T, test func(*testing.T, darter.Options)) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		t.Run(transport, func(t *testing.T) { test(t, darter.Options{Transport: transport}) })
		t.Run(transport+"-plain", func(t *testing.T) { test(t, darter.Options{Transport: transport, DisableOffload: true}) })
	}
	t.Run("like-siw", func(t *testing.T) { test(t, insistOn(adaptertest.Mimic{Wire: "iwarp"}.Open(t).Device)) })
	onRealAdapter(t, test)
}

func onRealAdapter(t *testing.T, test func(*testing.T, darter.Options)) {
	adaptertest.OnReal(t, func(t *testing.T, device *verbs.Device) { test(t, insistOn(device)) })
}

func insistOn(device *verbs.Device) darter.Options {
	return darter.Options{Transport: device.Transport(), Devices: []*verbs.Device{device}}
}

func open(t testing.TB, options darter.Options) *darter.Node {
	t.Helper()
	node, err := darter.Open(options)
	rig.Check(t, err)
	rig.CloseAtEnd(t, node)
	return node
}

func pair(t testing.TB, options darter.Options) (a, b end) {
	t.Helper()
	a.node, b.node = open(t, options), open(t, options)
	ln, err := b.node.Listen(adaptertest.AnyPort(t))
	rig.Check(t, err)
	a.Peer, err = a.node.Dial(rig.Context(t), ln.Addr().String())
	rig.Check(t, err)
	b.Peer, err = ln.Accept(rig.Context(t))
	rig.Check(t, err)
	return a, b
}

// claim waits for the next message from the other end.
func (e end) claim(t testing.TB) *darter.Claim {
	t.Helper()
	claim, err := e.node.Probe(rig.Context(t), darter.Match{Peer: e.Peer, Tag: tag})
	rig.Check(t, err)
	return claim
}

// aside runs a call in another goroutine.
func aside(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func sending[T any](t testing.TB, from end, value T) <-chan error {
	ctx := rig.Context(t)
	return aside(func() error { return object.Send(ctx, from.Peer, tag, &value) })
}

func survives[T any](t testing.TB, from, to end, value T) {
	t.Helper()
	sent := sending(t, from, value)
	var got T
	rig.Check(t, object.Recv(rig.Context(t), to.Peer, tag, &got, defaults))
	if rig.Check(t, <-sent); !reflect.DeepEqual(got, value) {
		t.Fatalf("a %T changed on the way", value)
	}
}

// fails checks an error's kind and words.
func fails(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	rig.Is(t, err, kind)
	for _, word := range words {
		if strings.Count(err.Error(), word) != 1 {
			t.Errorf("the error %q doesn't have %q once", err, word)
		}
	}
}

type tensor struct {
	Shape []int
	Data  []byte
}

type model struct {
	Name    string
	Saved   time.Time
	Tensors map[string]*tensor
}

// newModel returns a model with one tensor of each size.
func newModel(seed uint64, sizes ...int) model {
	m := model{"model", time.Unix(int64(seed), 0).UTC(), map[string]*tensor{}}
	for i, size := range sizes {
		m.Tensors[string(rune('a'+i))] = &tensor{[]int{size}, rig.Pattern(seed+uint64(i), size)}
	}
	return m
}
