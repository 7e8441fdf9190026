package main

import "iter"

// A point has a coordinate for each axis. The last varies fastest in memory.
type point [3]int

// A box has a length along each axis.
type box [3]int

// points returns the points of the box, in the order of memory.
func (b box) points() iter.Seq[point] {
	return func(yield func(point) bool) {
		for i := range b.volume() {
			if !yield(point{i / b[2] / b[1], i / b[2] % b[1], i % b[2]}) {
				return
			}
		}
	}
}

func (b box) volume() int { return b[0] * b[1] * b[2] }

// index returns the place of p in the box, which wraps around.
func (b box) index(p point) (i int) {
	for axis, n := range b {
		i = i*n + (p[axis]+n)%n
	}
	return i
}

func (p point) moved(axis, by int) point {
	p[axis] += by
	return p
}

// initial is the field before the first step.
func initial(p point) float64 { return float64((p[0]*73 + p[1]*p[1]*19 + p[2]*p[0]*7 + p[2]) % 101) }

// diffuse is the stencil: the next value at p, from the cell and its six neighbours.
func diffuse(field []float64, b box, p point) float64 {
	sum := 2 * field[b.index(p)]
	for axis := range p {
		sum += field[b.index(p.moved(axis, -1))] + field[b.index(p.moved(axis, +1))]
	}
	return sum / 8
}

// serial computes the whole field in one piece.
func serial(whole box, steps int) []float64 {
	field, next := make([]float64, whole.volume()), make([]float64, whole.volume())
	for p := range whole.points() {
		field[whole.index(p)] = initial(p)
	}
	for range steps {
		for p := range whole.points() {
			next[whole.index(p)] = diffuse(field, whole, p)
		}
		field, next = next, field
	}
	return field
}
