package plain

const (
	poolSize = Depth * bufferSize
	// poolAlign gives each transfer cache lines of its own.
	poolAlign = 64
)

// A pool hands out parts of the send buffers, and gets them back in the same order. Its positions
// only grow, and are offsets modulo poolSize.
type pool struct{ freed, taken uint64 }

// take returns the offset of n contiguous bytes, if there is room.
func (p *pool) take(n int) (offset int, ok bool) {
	start, size := p.taken, uint64(n+poolAlign-1)&^(poolAlign-1)
	// An empty pool starts over, so that light traffic stays in the cache.
	if used := start % poolSize; used > 0 && (used+size > poolSize || p.freed == start) {
		start += poolSize - used
	}
	if p.freed == p.taken {
		p.freed = start
	}
	if start+size-p.freed > poolSize {
		return 0, false
	}
	p.taken = start + size
	return int(start % poolSize), true
}

// free gives back what had been taken when taken was at that position.
func (p *pool) free(position uint64) { p.freed = max(p.freed, position) }
