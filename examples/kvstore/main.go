// Kvstore is a key-value store whose clients read the server's table with one-sided
// gets, and update it with messages. Here a reader follows a value while a writer
// keeps changing it. All are in this process, and meet on loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"sync"

	"github.com/darter-rdma/darter"
	"golang.org/x/sync/errgroup"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	store, err := newServer(node)
	if err != nil {
		return err
	}
	listener, err := node.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}

	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	serving.Go(func() { store.serve(ctx, listener) })
	return countDown(ctx, out, listener.Addr().String())
}

func countDown(ctx context.Context, out io.Writer, address string) (err error) {
	node, err := darter.Open(darter.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	writer, err := dial(ctx, node, address)
	if err != nil {
		return err
	}
	reader, err := dial(ctx, node, address)
	if err != nil {
		return err
	}

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		for n := 1000; n >= 0; n-- {
			if err := writer.set(ctx, "countdown", strconv.Itoa(n)); err != nil {
				return err
			}
		}
		return nil
	})
	both.Go(func() error {
		for reads := 1; ; reads++ {
			value, err := reader.get(ctx, "countdown")
			if err != nil && !errors.Is(err, errNotFound) {
				return err
			}
			if value == "0" {
				fmt.Fprintf(out, "the countdown ended after %d reads over %s\n", reads, reader.peer.Route().Transport)
				return nil
			}
		}
	})
	return both.Wait()
}
