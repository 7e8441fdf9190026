// Tensors sends a model's named tensors as one value. The large ones are read straight
// into memory that the receiver supplies, and the small ones travel with the value's
// shape. Both nodes are in this process, and meet on loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/object"
	"golang.org/x/sync/errgroup"
)

const modelTag = 0

func main() {
	if err := run(context.Background(), os.Stdout, 4<<20); err != nil {
		log.Fatal(err)
	}
}

// run gives the receiver room bytes for the large tensors.
func run(ctx context.Context, out io.Writer, room int) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	listener, err := node.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return publish(ctx, listener) })
	both.Go(func() error { return load(ctx, out, listener.Addr().String(), room) })
	return both.Wait()
}

// publish sends the model to one peer.
func publish(ctx context.Context, listener *darter.Listener) error {
	peer, err := listener.Accept(ctx)
	if err != nil {
		return err
	}
	err = object.Send(ctx, peer, modelTag, train())
	if errors.Is(err, darter.ErrDeclined) {
		return nil // the receiver knows why
	}
	return err
}

func load(ctx context.Context, out io.Writer, address string, room int) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	// This frees the arena, so the model mustn't be used afterwards.
	defer func() { err = errors.Join(err, node.Close()) }()
	region, err := node.Alloc(room)
	if err != nil {
		return err
	}
	peer, err := node.Dial(ctx, address)
	if err != nil {
		return err
	}

	var m model
	weights := arena{memory: region.Bytes()}
	if err := object.Recv(ctx, peer, modelTag, &m, object.Options{Place: weights.place}); err != nil {
		return err
	}
	if !reflect.DeepEqual(&m, train()) {
		return errors.New("the model differs from the one that was sent")
	}
	fmt.Fprintf(out, "%q arrived over %s with %d tensors, of which %d fill %d KiB of the arena\n",
		m.Name, peer.Route().Transport, len(m.Tensors), weights.members, weights.used>>10)
	return nil
}

// An arena hands out the receiver's memory, piece by piece.
type arena struct {
	memory        []byte
	used, members int
}

func (a *arena) place(m object.Member) ([]byte, error) {
	const line = 64 // which suits vector instructions, and is a multiple of every m.Align
	start := (a.used + line - 1) / line * line
	if m.Size > len(a.memory)-start {
		return nil, fmt.Errorf("the arena has no room for %s, of %d bytes", m.Path(), m.Size)
	}
	a.used, a.members = start+m.Size, a.members+1
	return a.memory[start:a.used], nil
}
