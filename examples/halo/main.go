// Halo diffuses a periodic 3-D field that is split among ranks. Before each step the
// ranks exchange the faces of their boxes, straight from one array into another, and
// at the end the result is compared with a serial run. Each rank has a node of its
// own. All are in this process, and meet on loopback.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/darter-rdma/darter"
	"golang.org/x/sync/errgroup"
)

func main() {
	if err := run(context.Background(), os.Stdout, box{2, 2, 2}, 10); err != nil {
		log.Fatal(err)
	}
}

// run has a rank for each point of grid.
func run(ctx context.Context, out io.Writer, grid box, steps int) (err error) {
	var ranks []*rank
	for place := range grid.points() {
		r := &rank{place: place}
		if r.node, err = darter.Open(darter.Options{}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.node.Close()) }()
		if r.listener, err = r.node.Listen("127.0.0.1:0"); err != nil {
			return err
		}
		ranks = append(ranks, r)
	}
	addressOf := func(place point) string { return ranks[grid.index(place)].listener.Addr().String() }

	whole := box{grid[0] * cells[0], grid[1] * cells[1], grid[2] * cells[2]}
	want := serial(whole, steps)

	all, ctx := errgroup.WithContext(ctx)
	for _, r := range ranks {
		all.Go(func() error {
			if err := r.connect(ctx, addressOf); err != nil {
				return err
			}
			field, err := r.compute(ctx, steps)
			if err != nil {
				return err
			}
			for cell := range cells.points() {
				local, global := r.locate(cell)
				if got, want := field[padded.index(local)], want[whole.index(global)]; got != want {
					return fmt.Errorf("cell %v is %v, but %v in a serial run", global, got, want)
				}
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d steps on %d ranks over %s: all %d cells equal a serial run's\n",
		steps, len(ranks), ranks[0].faces[0].neighbour.Route().Transport, whole.volume())
	return nil
}
