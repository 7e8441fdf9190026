package darter_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/darter-rdma/darter"
)

// serve handles each client in a goroutine of its own, until the listener is closed and all have left.
func serve(ctx context.Context, ln *darter.Listener, handle func(*darter.Peer)) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		peer, err := ln.Accept(ctx)
		if err != nil {
			return
		}
		clients.Go(func() {
			defer func() { check(peer.Close()) }() // also a peer that has gone needs this
			handle(peer)
		})
	}
}

// A server that receives from each client apart gets all that a client sent before it left.
func ExampleListener() {
	ctx := context.Background()
	node := must(darter.Open(darter.Options{}))
	defer func() { check(node.Close()) }()
	ln := must(node.Listen("127.0.0.1:0"))

	client := must(node.Dial(ctx, ln.Addr().String()))
	check(client.Send(ctx, 1, []byte("hello")))
	check(client.Send(ctx, 1, []byte("goodbye")))
	check(client.Close())

	serve(ctx, ln, func(peer *darter.Peer) {
		buf := make([]byte, 64)
		msg, err := peer.Recv(ctx, 1, buf)
		for ; err == nil; msg, err = peer.Recv(ctx, 1, buf) {
			fmt.Printf("%s\n", buf[:msg.Len])
		}
		fmt.Println("it has left:", errors.Is(err, darter.ErrDisconnected))
		check(ln.Close())
	})
	// Output:
	// hello
	// goodbye
	// it has left: true
}

// One loop answers all clients. Each waits for its reply before it leaves, so closing its peer drops nothing.
func ExampleNode_Recv() {
	ctx, stop := context.WithCancel(context.Background())
	node, clientNode := must(darter.Open(darter.Options{})), must(darter.Open(darter.Options{}))
	defer func() { check(errors.Join(clientNode.Close(), node.Close())) }()
	ln := must(node.Listen("127.0.0.1:0"))

	var server sync.WaitGroup
	server.Go(func() { serve(ctx, ln, func(peer *darter.Peer) { <-peer.Done() }) })
	server.Go(func() {
		for buf := make([]byte, 64); ctx.Err() == nil; {
			if msg, err := node.Recv(ctx, darter.Match{Ignore: math.MaxUint64}, buf); err == nil {
				_ = msg.Peer.Send(ctx, msg.Tag, bytes.ToUpper(buf[:msg.Len])) // a client's failure is its own
			}
		}
	})

	for _, request := range []string{"one", "two"} {
		client, reply := must(clientNode.Dial(ctx, ln.Addr().String())), make([]byte, 64)
		check(client.Send(ctx, 7, []byte(request)))
		fmt.Printf("%s\n", reply[:must(client.Recv(ctx, 7, reply)).Len])
		check(client.Close())
	}
	stop()
	server.Wait()
	// Output:
	// ONE
	// TWO
}
