package object_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/object"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// loopback connects a new node to itself. The two ends would usually be in different programs.
func loopback(ctx context.Context) (node *darter.Node, client, server *darter.Peer) {
	node = must(darter.Open(darter.Options{}))
	ln := must(node.Listen("127.0.0.1:0"))
	return node, must(node.Dial(ctx, ln.Addr().String())), must(ln.Accept(ctx))
}

func Example() {
	ctx := context.Background()
	node, client, server := loopback(ctx)
	defer func() { check(node.Close()) }()

	type Checkpoint struct {
		Step    int
		Weights map[string][]float32
	}
	sent := make(chan error)
	go func() { // Send waits until the large members have been read.
		sent <- object.Send(ctx, client, 7, &Checkpoint{100, map[string][]float32{"w": make([]float32, 1<<20)}})
	}()

	var got Checkpoint
	check(object.Recv(ctx, server, 7, &got, object.Options{}))
	check(<-sent)
	fmt.Println(got.Step, len(got.Weights["w"]))
	// Output: 100 1048576
}

// A server takes objects from any peer, and learns the type from the tag.
func ExampleTake() {
	ctx := context.Background()
	node, client, _ := loopback(ctx)
	defer func() { check(node.Close()) }()

	const tagNames, tagCounts = 1, 2
	check(object.Send(ctx, client, tagNames, &[]string{"a", "b"}))
	check(object.Send(ctx, client, tagCounts, &map[string]int32{"a": 1}))

	for range 2 {
		switch claim := must(node.Probe(ctx, darter.Match{Ignore: ^uint64(0)})); claim.Tag {
		case tagNames:
			var names []string
			check(object.Take(ctx, claim, &names, object.Options{}))
			fmt.Println(names)
		case tagCounts:
			var counts map[string]int64 // not what was sent
			fmt.Println(errors.Is(object.Take(ctx, claim, &counts, object.Options{}), object.ErrType))
		}
	}
	// Output:
	// [a b]
	// true
}

// Large members land in a pool of the receiver's.
func ExampleOptions_place() {
	ctx := context.Background()
	node, client, server := loopback(ctx)
	defer func() { check(node.Close()) }() // which frees the pool, so the value must be done with

	sent := make(chan error)
	go func() { sent <- object.Send(ctx, client, 7, &map[string][]float32{"w": make([]float32, 1<<16)}) }()

	pool, used := must(node.Alloc(1<<20)).Bytes(), 0
	place := func(m object.Member) ([]byte, error) {
		start := (used + m.Align - 1) / m.Align * m.Align
		if m.Size > len(pool)-start {
			return nil, errors.New("the pool is full")
		}
		used = start + m.Size
		fmt.Println(m.Path(), "takes", m.Size, "bytes")
		return pool[start:used], nil
	}
	var weights map[string][]float32
	check(object.Recv(ctx, server, 7, &weights, object.Options{Place: place}))
	check(<-sent)
	// Output: ["w"] takes 262144 bytes
}
