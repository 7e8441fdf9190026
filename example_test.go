package darter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/darter-rdma/darter"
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

func ExampleNode() {
	ctx := context.Background()
	node := must(darter.Open(darter.Options{}))
	defer func() { check(node.Close()) }() // which closes the listener and the peers too

	ln := must(node.Listen("127.0.0.1:0"))
	client := must(node.Dial(ctx, ln.Addr().String()))
	server := must(ln.Accept(ctx))

	check(client.Send(ctx, 7, []byte("hello")))
	buf := make([]byte, 64)
	msg := must(server.Recv(ctx, 7, buf))
	fmt.Printf("%s\n", buf[:msg.Len])
	// Output: hello
}

func ExamplePeer() {
	ctx := context.Background()
	node, client, server := loopback(ctx)
	defer func() { check(node.Close()) }()
	check(client.Send(ctx, 1, []byte("too long")))
	check(client.Send(ctx, 2, []byte("fits")))

	// The tag selects a message, whichever came first.
	buf := make([]byte, 4)
	fmt.Printf("%s\n", buf[:must(server.Recv(ctx, 2, buf)).Len])
	_, err := server.Recv(ctx, 1, buf)
	if truncated, ok := errors.AsType[*darter.TruncatedError](err); ok {
		fmt.Printf("%q, of %d bytes\n", buf, truncated.Len)
	}
	// Output:
	// fits
	// "too ", of 8 bytes
}

func ExampleQueue() {
	ctx := context.Background()
	node, client, server := loopback(ctx)
	defer func() { check(node.Close()) }()
	q := must(node.NewQueue(darter.QueueOptions{}))
	defer func() { check(q.Close()) }()

	words := []string{"one", "two", "three"}
	for id, word := range words {
		check(q.Send(uint64(id), client, 7, []byte(word)))
	}
	done := make([]darter.Completion, 16)
	for left := len(words); left > 0; {
		for _, c := range done[:must(q.Wait(ctx, done))] { // the first Wait sends all three together
			check(c.Err)
			left--
		}
	}

	buf := make([]byte, 64)
	for range words {
		fmt.Printf("%s\n", buf[:must(server.Recv(ctx, 7, buf)).Len])
	}
	// Output:
	// one
	// two
	// three
}

// Two ends that each sent a long message before receiving would wait for ever. On a queue, both go on at once.
func ExampleQueue_exchange() {
	ctx := context.Background()
	node, left, right := loopback(ctx)
	defer func() { check(node.Close()) }()

	exchange := func(peer *darter.Peer, out, in []byte) {
		q := must(node.NewQueue(darter.QueueOptions{Depth: 2}))
		defer func() { check(q.Close()) }()
		check(q.Recv(0, darter.Match{Peer: peer, Tag: 7}, in))
		check(q.Send(1, peer, 7, out))
		var done [1]darter.Completion
		for range 2 {
			must(q.Wait(ctx, done[:]))
			check(done[0].Err)
		}
	}
	atLeft, atRight := make([]byte, 1<<20), make([]byte, 1<<20)
	var ends sync.WaitGroup
	ends.Go(func() { exchange(left, bytes.Repeat([]byte("L"), 1<<20), atLeft) })
	ends.Go(func() { exchange(right, bytes.Repeat([]byte("R"), 1<<20), atRight) })
	ends.Wait()
	fmt.Printf("%.4s %.4s\n", atLeft, atRight)
	// Output: RRRR LLLL
}

func ExampleNode_Probe() {
	ctx := context.Background()
	node, client, _ := loopback(ctx)
	defer func() { check(node.Close()) }()
	check(client.Send(ctx, 0x0207, []byte("of any length")))

	// Take a message from any peer, whatever the low byte of its tag.
	claim := must(node.Probe(ctx, darter.Match{Tag: 0x0200, Ignore: 0xff}))
	buf := make([]byte, claim.Len)
	must(claim.Recv(ctx, buf))
	fmt.Printf("%#x: %s\n", claim.Tag, buf)
	// Output: 0x207: of any length
}

func ExampleStream() {
	node := must(darter.Open(darter.Options{}))
	defer func() { check(node.Close()) }()
	ln := must(node.ListenStream("127.0.0.1:0")) // a net.Listener, which http.Serve would take
	client := must(node.DialStream(context.Background(), ln.Addr().String()))
	server := must(ln.Accept())

	must(io.WriteString(client, "hello"))
	check(client.Close())
	fmt.Printf("%s\n", must(io.ReadAll(server)))
	// Output: hello
}
