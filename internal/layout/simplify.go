package layout

import "slices"

// spellLengths turns a list of equal blocks into a list of runs.
func (f *leaf) spellLengths() {
	f.ends = make([]int, len(f.starts), cap(f.starts))
	for i := range f.ends {
		f.ends[i] = (i + 1) * f.block
	}
	f.block = 0
}

// maxStreak bounds the blocks that Run has to join.
const maxStreak = 16

// merge makes one entry of those that touch. But a shuffled list of equal blocks nearly always
// has a few that touch by chance, and equal blocks are much quicker to find, copy and send. So
// such a list stays as it is, and Run joins its blocks.
func (f *leaf) merge() {
	joins, longest := f.countJoins()
	if joins == 0 || f.ends == nil && joins < len(f.starts)/4 && longest < maxStreak {
		return
	}
	if f.ends == nil {
		f.spellLengths()
	}
	last := 0
	for i := 1; i < len(f.starts); i++ {
		if f.starts[i] != f.starts[last]+f.length(last) {
			last++
			f.starts[last] = f.starts[i]
		}
		f.ends[last] = f.ends[i]
	}
	f.starts, f.ends = f.starts[:last+1], f.ends[:last+1]
}

func (f *leaf) countJoins() (joins, longest int) {
	streak := 0
	for i := 1; i < len(f.starts); i++ {
		if f.joined(i) {
			joins, streak = joins+1, streak+1
			longest = max(longest, streak)
		} else {
			streak = 0
		}
	}
	return joins, longest
}

// simplify gives the leaf the simplest of its three forms, and merges the loops that continue
// the leaf or each other. It reuses their memory.
func (f *leaf) simplify(loops []Loop) []Loop {
	equal := true
	for i := range f.ends {
		equal = equal && f.length(i) == f.ends[0]
	}
	if equal {
		f.block, f.ends = f.length(0), nil
	}
	if len(f.starts) == 1 {
		f.starts = nil
	}
	merged := loops[:0]
	for _, loop := range loops {
		switch last := len(merged) - 1; {
		case last < 0 && f.starts == nil && loop.Stride == f.block:
			f.block *= loop.Count
			f.round = f.block
		case last >= 0 && merged[last].continuedBy(loop):
			merged[last].Count *= loop.Count
		default:
			merged = append(merged, loop)
		}
	}
	return merged
}

func (l Loop) continuedBy(outer Loop) bool {
	return int64(l.Count)*int64(l.Stride) == int64(outer.Stride)
}

// fold turns repetition within a list into loops, as long as there is room for them.
// Trying prime counts is enough, since the loops of a composite count's factors merge.
func (f *leaf) fold(loops []Loop) []Loop {
	for count, rest := 2, len(f.starts); rest > 1; count++ {
		if count*count > rest {
			count = rest
		}
		if rest%count != 0 {
			continue
		}
		period := len(f.starts) / count
		loop := Loop{count, f.starts[period]}
		if (len(loops) < MaxLoops || loop.continuedBy(loops[0])) && f.repeats(period) {
			f.starts, f.round = f.starts[:period], f.round/count
			if f.ends != nil {
				f.ends = f.ends[:period]
			}
			return f.fold(f.simplify(slices.Insert(loops, 0, loop)))
		}
		for rest%count == 0 {
			rest /= count
		}
	}
	return loops
}

// repeats reports whether the list consists of evenly spaced copies of its first entries.
func (f *leaf) repeats(period int) bool {
	for i := period; i < len(f.starts); i++ {
		if f.starts[i]-f.starts[i-period] != f.starts[period] || f.length(i) != f.length(i-period) {
			return false
		}
	}
	return true
}

// trim finishes a leaf, and lets go of the memory that merging and folding have freed.
func (f *leaf) trim() {
	if f.joins, _ = f.countJoins(); len(f.starts) < cap(f.starts)/4 {
		f.starts, f.ends = slices.Clone(f.starts), slices.Clone(f.ends)
	}
}
