package layouttest

import (
	"math/rand/v2"
	"slices"

	"github.com/darter-rdma/darter/pattern"
)

// Random returns a pattern of exactly size bytes, and where each byte of its stream lies. Its extent
// is at most 4*size+4096. A sink doesn't overlap itself, and others sometimes do.
func Random(r *rand.Rand, size int, sink bool) (p *pattern.Pattern, offsets []int) {
	d := Describe(r, size, sink)
	return pattern.MustCompile(d), Offsets(d)
}

// Describe returns a description as [Random] would compile it.
func Describe(r *rand.Rand, size int, sink bool) pattern.Description {
	g := generator{r, sink || r.IntN(3) > 0}
	if size == 0 {
		return g.empty()
	}
	for {
		if d, extent := g.any(size, 5); extent <= 4*size+4096 {
			return d
		}
	}
}

// A generator's methods return a description of size bytes, and a bound on its extent.
type generator struct {
	*rand.Rand
	disjoint bool
}

// maxEntries keeps lists quick to make.
const maxEntries = 1 << 16

func (g generator) empty() pattern.Description {
	all := []pattern.Description{
		pattern.Contiguous{Offset: 5},
		pattern.Strided{Block: 8, Stride: 16},
		pattern.Nested{Count: 3, Stride: -8, Of: pattern.List{}},
		pattern.Indexed{Indexes: []int{2, 2}},
		pattern.Subarray{Element: 4, Shape: []int{3, 3}, Start: []int{1, 1}, Size: []int{0, 2}},
	}
	return all[g.IntN(len(all))]
}

func (g generator) any(size, depth int) (pattern.Description, int) {
	switch kind := g.IntN(16); {
	case kind < 1:
		offset := g.IntN(20)
		return pattern.Contiguous{Offset: offset, Len: size}, offset + size
	case kind < 4:
		block := g.divisor(size, 1)
		stride, extent := g.stride(size/block, block)
		return pattern.Strided{Count: size / block, Block: block, Stride: stride}, extent
	case kind < 6:
		return g.indexed(size)
	case kind < 8:
		return g.subarray(size)
	case kind < 9:
		return g.interleaved(size)
	case kind < 11 || depth == 0:
		return g.list(size)
	}
	count := g.divisor(size, 1)
	if g.IntN(3) == 0 {
		count = size / count
	}
	of, inner := g.any(size/count, depth-1)
	stride, extent := g.stride(count, inner)
	return pattern.Nested{Count: count, Stride: stride, Of: of}, extent
}

// divisor returns a divisor of n that is no less than least. It favours the usual sizes of elements.
func (g generator) divisor(n, least int) int {
	if usual := 4 << g.IntN(5); n%usual == 0 && usual >= least && g.IntN(2) == 0 {
		return usual
	}
	var all []int
	for d := 1; d*d <= n; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	all = slices.DeleteFunc(all, func(d int) bool { return d < least })
	return min(all[g.IntN(len(all))], all[g.IntN(len(all))])
}

// stride returns a stride for count copies of width bytes, and their extent.
func (g generator) stride(count, width int) (stride, extent int) {
	switch stride = width; g.IntN(6) {
	case 0:
	case 1, 2:
		stride *= 2
	case 3:
		stride += 1 + g.IntN(8)
	default:
		stride += 1 + g.IntN(width)
	}
	if !g.disjoint && g.IntN(2) == 0 {
		stride = g.IntN(2) * g.IntN(width)
	}
	if extent = (count-1)*stride + width; g.IntN(4) == 0 {
		stride = -stride
	}
	return stride, extent
}

func (g generator) indexed(size int) (pattern.Description, int) {
	block := g.divisor(size, (size+maxEntries-1)/maxEntries)
	count := size / block
	pool := count + g.IntN(2*count+1)
	indexes := g.Perm(pool)[:count]
	if g.IntN(4) == 0 {
		slices.Sort(indexes)
	}
	if !g.disjoint {
		indexes[g.IntN(count)] = indexes[0]
	}
	return pattern.Indexed{Block: block, Indexes: indexes}, pool * block
}

func (g generator) list(size int) (pattern.Description, int) {
	longest := max(min(2<<g.IntN(18), size), 4*size/maxEntries)
	var list pattern.List
	extent := 0
	for size > 0 {
		n := min(g.IntN(longest+1), size)
		at := extent + g.IntN(2)*g.IntN(n+2)
		if !g.disjoint && g.IntN(4) == 0 {
			at = g.IntN(extent + 1)
		}
		list = append(list, pattern.Contiguous{Offset: at, Len: n})
		size, extent = size-n, max(extent, at+n)
	}
	if g.IntN(2) == 0 {
		g.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	}
	return list, extent
}

func (g generator) subarray(size int) (pattern.Description, int) {
	s := pattern.Subarray{Element: g.divisor(size, 1)}
	extent, rest := s.Element, size/s.Element
	for dimensions := 1 + g.IntN(4); dimensions > 0; dimensions-- {
		n := rest
		if dimensions > 1 {
			n = rest / g.divisor(rest, 1)
		}
		spare := g.IntN(3)
		s.Shape, s.Start, s.Size = append(s.Shape, n+spare), append(s.Start, g.IntN(spare+1)), append(s.Size, n)
		extent, rest = extent*(n+spare), rest/n
	}
	return s, extent
}

// interleaved returns a transpose: its outer loop has the smaller stride.
func (g generator) interleaved(size int) (pattern.Description, int) {
	block := g.divisor(size, 1)
	rows := g.divisor(size/block, 1)
	columns := size / block / rows
	across, width := g.stride(columns, block)
	if g.IntN(2) == 0 && rows <= maxEntries {
		var column pattern.List
		for _, row := range g.Perm(rows) {
			column = append(column, pattern.Contiguous{Offset: row * width, Len: block})
		}
		return pattern.Nested{Count: columns, Stride: across, Of: column}, rows * width
	}
	down, extent := g.stride(rows, width)
	return pattern.Nested{Count: columns, Stride: across, Of: pattern.Strided{Count: rows, Block: block, Stride: down}}, extent
}
