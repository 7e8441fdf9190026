package shape

import "math/bits"

// What the decoder's own memory is charged at.
const (
	// recordCost is for an element of a growing slice or map, with the copies that it leaves behind.
	recordCost = 512
	stepCost   = 80
	// levelCost is for the stack, which grows by doubling, and for a step in a fault's path.
	levelCost  = 768
	freeLevels = 32
)

// A budget is what a head may still make the receiver allocate.
type budget struct {
	limit, left int
	deepest     int // the depth that has been paid for
}

func newBudget(limit int) budget { return budget{limit, limit, freeLevels} }

// spend charges for one allocation of n elements, and reports whether it is allowed.
func (b *budget) spend(n, size int) bool {
	high, total := bits.Mul(uint(n), uint(size))
	if high != 0 || total > uint(b.left) {
		return false
	}
	b.left = max(b.left-int(total)-int(-total&7), 0)
	return true
}

// spendOnMap charges for a map that is made for n entries, and then gets them. Its tables are
// at least a third full, or else it has one group of eight slots.
func (b *budget) spendOnMap(p *plan, n int) bool {
	const header, largestInSlot = 64, 128
	if n == 0 {
		return b.spend(1, header)
	}
	slot := 1
	for _, size := range [...]int{p.key.size, p.elem.size} {
		if size <= largestInSlot {
			slot += (max(size, 1) + 7) &^ 7
		} else if slot += 8; !b.spend(n, size) {
			return false
		}
	}
	if n <= 8 {
		return b.spend(1, header+8*slot)
	}
	return b.spend(2, header) && b.spend(n, 3*slot)
}

// descend pays for one more level.
func (b *budget) descend() *fault {
	if b.deepest++; b.deepest > MaxDepth {
		return tooDeep()
	}
	if !b.spend(1, levelCost) {
		return b.exceeded()
	}
	return nil
}

func (b *budget) exceeded() *fault {
	return faultf(errLimit, "the object needs more memory than Options.MaxBytes, which is %d; raise that if you expect such an object", b.limit)
}

func tooDeep() *fault {
	return faultf(errLimit, "the value is nested more than %d levels deep; use a slice in place of a linked list", MaxDepth)
}
