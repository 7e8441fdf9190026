// Kvcache moves a sequence's attention cache from the worker that has computed it to the
// one that goes on with it. Each has a pool of its own size, in which the sequence's
// blocks are scattered. One call moves them for all layers, and tells the receiver.
// The workers are two processes, which meet on loopback.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/object"
	"golang.org/x/sync/errgroup"
)

const requestTag = 0

// A request asks for a sequence's cache, and says where it is to go.
type request struct {
	Sequence uint64 // also the tag of the notification
	Pool     darter.Key
	Capacity int
	Blocks   []int
}

func main() {
	var err error
	if len(os.Args) == 2 {
		err = decode(context.Background(), os.Stdout, os.Args[1])
	} else {
		err = run(context.Background(), os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// run is the first worker, and starts this program again as the second.
func run(ctx context.Context, out io.Writer) (err error) {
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
	second := exec.CommandContext(ctx, os.Args[0], listener.Addr().String())
	second.Stdout, second.Stderr = out, os.Stderr
	both.Go(second.Run)
	both.Go(func() error { return prefill(ctx, node, listener) })
	return both.Wait()
}

// prefill computes one sequence's cache, and puts it into the pool of whoever asks.
func prefill(ctx context.Context, node *darter.Node, listener *darter.Listener) error {
	cache, err := newPool(node, 64)
	if err != nil {
		return err
	}
	peer, err := listener.Accept(ctx)
	if err != nil {
		return err
	}
	var r request
	if err := object.Recv(ctx, peer, requestTag, &r, object.Options{}); err != nil {
		return err
	}
	if len(r.Blocks) > cache.capacity {
		return fmt.Errorf("a sequence of %d blocks doesn't fit in %d", len(r.Blocks), cache.capacity)
	}
	blocks := rand.Perm(cache.capacity)[:len(r.Blocks)] // as an allocator would, after a while
	for plane := range planes {
		for position, index := range blocks {
			copy(cache.block(plane, index), attend(r.Sequence, plane, position))
		}
	}

	local, err := sequence(cache.capacity, blocks)
	if err != nil {
		return err
	}
	remote, err := sequence(r.Capacity, r.Blocks)
	if err != nil {
		return err
	}
	return peer.PutNotifyPattern(ctx, r.Pool.At(0), remote, cache.Bytes(), local, r.Sequence)
}

// decode asks for a sequence, and waits until it is in its pool.
func decode(ctx context.Context, out io.Writer, address string) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	cache, err := newPool(node, 96)
	if err != nil {
		return err
	}
	grant, err := cache.Grant(0, len(cache.Bytes()), darter.Write)
	if err != nil {
		return err
	}
	peer, err := node.Dial(ctx, address)
	if err != nil {
		return err
	}

	r := request{Sequence: 7, Pool: grant.Key(), Capacity: cache.capacity, Blocks: rand.Perm(cache.capacity)[:24]}
	if err := object.Send(ctx, peer, requestTag, &r); err != nil {
		return err
	}
	// Whoever receives the notification can see the bytes.
	if _, err := peer.Recv(ctx, r.Sequence, nil); err != nil {
		return err
	}
	if err := check(cache, r); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d blocks in each of %d layers, %d KiB, arrived over %s\n",
		len(r.Blocks), layers, planes*len(r.Blocks)*blockSize>>10, peer.Route().Transport)
	return nil
}

// attend stands for the model: it returns a block of a sequence.
func attend(sequence uint64, plane, position int) []byte {
	block := make([]byte, blockSize)
	_, _ = rand.NewChaCha8([32]byte{byte(sequence), byte(plane), byte(position)}).Read(block) // it never fails
	return block
}

// check compares the whole pool: the sequence's blocks, and that the others are untouched.
func check(cache pool, r request) error {
	for plane := range planes {
		for index := range cache.capacity {
			want := make([]byte, blockSize)
			if position := slices.Index(r.Blocks, index); position >= 0 {
				want = attend(r.Sequence, plane, position)
			}
			if !bytes.Equal(cache.block(plane, index), want) {
				return fmt.Errorf("block %d of plane %d is wrong", index, plane)
			}
		}
	}
	return nil
}
