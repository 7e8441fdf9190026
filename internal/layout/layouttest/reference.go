// Package layouttest makes random patterns for tests, and works out what a description selects,
// byte by byte and without the engine.
package layouttest

import (
	"fmt"

	"github.com/darter-rdma/darter/pattern"
)

// Offsets returns where each byte of a valid description's stream lies.
func Offsets(d pattern.Description) []int {
	var offsets []int
	switch d := d.(type) {
	case pattern.Contiguous:
		offsets = appendRun(offsets, d.Offset, d.Len)
	case pattern.List:
		for _, run := range d {
			offsets = appendRun(offsets, run.Offset, run.Len)
		}
	case pattern.Indexed:
		for _, index := range d.Indexes {
			offsets = appendRun(offsets, index*d.Block, d.Block)
		}
	case pattern.Strided:
		return repeat(appendRun(nil, 0, d.Block), d.Count, d.Stride)
	case pattern.Nested:
		return repeat(Offsets(d.Of), d.Count, d.Stride)
	case pattern.Subarray:
		return appendBox(nil, d, 0, 0)
	default:
		panic(fmt.Sprintf("layouttest: no reference for %T", d))
	}
	return offsets
}

func appendRun(offsets []int, at, n int) []int {
	for i := range n {
		offsets = append(offsets, at+i)
	}
	return offsets
}

func repeat(inner []int, count, stride int) []int {
	offsets := make([]int, 0, count*len(inner))
	for i := range count {
		shift := i * stride
		if stride < 0 {
			shift = (count - 1 - i) * -stride
		}
		for _, at := range inner {
			offsets = append(offsets, at+shift)
		}
	}
	return offsets
}

// appendBox appends the elements whose indexes before the given dimension, flattened, make outer.
func appendBox(offsets []int, s pattern.Subarray, dimension, outer int) []int {
	if dimension == len(s.Shape) {
		return appendRun(offsets, outer*s.Element, s.Element)
	}
	for i := range s.Size[dimension] {
		offsets = appendBox(offsets, s, dimension+1, outer*s.Shape[dimension]+s.Start[dimension]+i)
	}
	return offsets
}
