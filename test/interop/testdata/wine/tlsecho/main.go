// Tlsecho dials the address in its argument inside TLS, and sends back the one message that it gets.
package main

import (
	"context"
	"log"
	"os"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func main() {
	if err := echo(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func echo(ctx context.Context, address string) error {
	config, err := rig.NewTLSConfig("wine")
	if err != nil {
		return err
	}
	node, err := darter.Open(darter.Options{TLS: config})
	if err != nil {
		return err
	}
	peer, err := node.Dial(ctx, address)
	if err != nil {
		return err
	}
	buf := make([]byte, 4<<20)
	msg, err := peer.Recv(ctx, 0, buf)
	if err != nil {
		return err
	}
	if err := peer.Send(ctx, 0, buf[:msg.Len]); err != nil {
		return err
	}
	return node.Close()
}
