// Pingpong bounces a tagged message between two nodes, and prints how long a round
// trip takes. Both nodes are in this process, and meet on loopback.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/darter-rdma/darter"
	"golang.org/x/sync/errgroup"
)

const (
	pingTag = iota
	pongTag
)

func main() {
	if err := run(context.Background(), os.Stdout, 10_000); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, trips int) (err error) {
	server, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	listener, err := server.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return pong(ctx, listener) })
	both.Go(func() error { return ping(ctx, out, listener.Addr().String(), trips) })
	return both.Wait()
}

// pong answers one peer's messages, until that peer leaves.
func pong(ctx context.Context, listener *darter.Listener) error {
	peer, err := listener.Accept(ctx)
	if err != nil {
		return err
	}
	buf := make([]byte, 64)
	for {
		msg, err := peer.Recv(ctx, pingTag, buf)
		if errors.Is(err, darter.ErrDisconnected) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := peer.Send(ctx, pongTag, buf[:msg.Len]); err != nil {
			return err
		}
	}
}

func ping(ctx context.Context, out io.Writer, address string, trips int) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	peer, err := node.Dial(ctx, address) // on the best transport that reaches it
	if err != nil {
		return err
	}

	ball, back := make([]byte, 8), make([]byte, 8)
	start := time.Now()
	for trip := range uint64(trips) {
		binary.BigEndian.PutUint64(ball, trip)
		if err := peer.Send(ctx, pingTag, ball); err != nil {
			return err
		}
		if _, err := peer.Recv(ctx, pongTag, back); err != nil {
			return err
		}
		if got := binary.BigEndian.Uint64(back); got != trip {
			return fmt.Errorf("sent %d, but got %d back", trip, got)
		}
	}
	each := time.Since(start) / time.Duration(trips)
	fmt.Fprintf(out, "%d round trips over %s, %v each\n", trips, peer.Route().Transport, each)
	return nil
}
