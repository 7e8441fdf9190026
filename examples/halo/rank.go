package main

import (
	"context"
	"fmt"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/pattern"
)

const (
	helloTag = iota // the axis along which the dialling rank lies below
	haloTag
)

var (
	cells  = box{12, 10, 8}                                // that a rank owns
	padded = box{cells[0] + 2, cells[1] + 2, cells[2] + 2} // with a halo of one cell around them
)

// A face is one of the six sides of a rank's cells.
type face struct {
	neighbour  *darter.Peer
	edge, halo *pattern.Pattern // the outermost cells, and those just beyond them
}

// layer selects the cells that have one coordinate along an axis, but for the halo around them.
func layer(axis, at int) *pattern.Pattern {
	start, size := point{1, 1, 1}, cells
	start[axis], size[axis] = at, 1
	return pattern.MustCompile(pattern.Subarray{Element: 8, Shape: padded[:], Start: start[:], Size: size[:]})
}

// A rank computes one box of the field.
type rank struct {
	node     *darter.Node
	listener *darter.Listener
	place    point // among the ranks
	faces    []face
}

// connect dials the neighbour above along each axis, and accepts those below.
func (r *rank) connect(ctx context.Context, addressOf func(place point) string) error {
	for axis, n := range cells {
		above, err := r.node.Dial(ctx, addressOf(r.place.moved(axis, +1)))
		if err != nil {
			return err
		}
		if err := above.Send(ctx, helloTag, []byte{byte(axis)}); err != nil {
			return err
		}
		r.faces = append(r.faces, face{above, layer(axis, n), layer(axis, n+1)})
	}
	for range cells {
		below, err := r.listener.Accept(ctx)
		if err != nil {
			return err
		}
		var hello [1]byte
		if _, err := below.Recv(ctx, helloTag, hello[:]); err != nil {
			return err
		}
		axis := int(hello[0])
		if axis >= len(cells) {
			return fmt.Errorf("%v names axis %d", below, axis)
		}
		r.faces = append(r.faces, face{below, layer(axis, 1), layer(axis, 0)})
	}
	return nil
}

// locate returns where one of the rank's cells lies in its padded box, and in the whole field.
func (r *rank) locate(cell point) (local, global point) {
	for axis, at := range cell {
		local[axis], global[axis] = at+1, r.place[axis]*cells[axis]+at
	}
	return local, global
}

// compute returns the rank's padded box after some steps.
func (r *rank) compute(ctx context.Context, steps int) ([]float64, error) {
	queue, err := r.node.NewQueue(darter.QueueOptions{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = queue.Close() }()

	field, next := make([]float64, padded.volume()), make([]float64, padded.volume())
	for cell := range cells.points() {
		local, global := r.locate(cell)
		field[padded.index(local)] = initial(global)
	}
	for range steps {
		if err := r.exchange(ctx, queue, field); err != nil {
			return nil, err
		}
		for cell := range cells.points() {
			local, _ := r.locate(cell)
			next[padded.index(local)] = diffuse(field, padded, local)
		}
		field, next = next, field
	}
	return field, nil
}

// exchange sends each edge into the neighbour's halo. The program packs nothing, and
// needs no barrier: a message that comes a step early waits for its receive.
func (r *rank) exchange(ctx context.Context, queue *darter.Queue, field []float64) error {
	memory := pattern.Bytes(field)
	for _, f := range r.faces {
		if err := queue.RecvPattern(0, darter.Match{Peer: f.neighbour, Tag: haloTag}, memory, f.halo); err != nil {
			return err
		}
		if err := queue.SendPattern(0, f.neighbour, haloTag, memory, f.edge); err != nil {
			return err
		}
	}
	var completions [12]darter.Completion
	for due := 2 * len(r.faces); due > 0; {
		n, err := queue.Wait(ctx, completions[:])
		if err != nil {
			return err
		}
		for _, done := range completions[:n] {
			if done.Err != nil {
				return done.Err
			}
		}
		due -= n
	}
	return nil
}
