package muxtest

import "github.com/darter-rdma/darter/internal/layout"

// A selection is one end of an access, with a reference that owes nothing to package layout.
type selection struct {
	layout *layout.Layout // nil for contiguous bytes
	runs   []run
	extent int
}

type run struct{ at, n int }

// choose returns n bytes that fit a party's memory. A pattern is a loop, or a list in no order.
func (p *Party) choose(n int, patterned bool) selection {
	if !patterned || n == 0 || 2*n > MemorySize {
		return selection{runs: []run{{0, n}}, extent: n}
	}
	block := 1 + p.world.IntN(min(n, 64))
	for n%block != 0 {
		block--
	}
	var s selection
	var b layout.Builder
	if count := n / block; p.world.Chance(0.5) {
		b.Add(0, block)
		b.Repeat(count, 2*block)
		for i := range count {
			s.runs = append(s.runs, run{2 * i * block, block})
		}
	} else {
		for _, i := range p.world.Perm(2 * count)[:count] {
			b.Add(i*block, block)
			s.runs = append(s.runs, run{i * block, block})
		}
	}
	var err error
	if s.layout, err = b.Layout(); err != nil {
		p.t.Fatal(err)
	}
	s.extent = s.layout.Extent()
	return s
}

func (s selection) gather(from []byte) (stream []byte) {
	for _, r := range s.runs {
		stream = append(stream, from[r.at:][:r.n]...)
	}
	return stream
}

func (s selection) scatter(to, stream []byte) {
	for _, r := range s.runs {
		stream = stream[copy(to[r.at:][:r.n], stream):]
	}
}
