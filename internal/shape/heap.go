package shape

// Crumbs are what is left of the block that short strings and slices are cut from. Allocating
// each would take longer than all the rest of decoding.
type crumbs struct {
	block []byte
	used  int
}

const (
	largestCrumb = 128
	// crumbBlock is the most that one crumb keeps alive.
	crumbBlock = 1024
)

// allocateSmall returns memory for n bytes of the head, or nil if that is beyond the budget.
func (d *decoder) allocateSmall(n, align int) []byte {
	if n == 0 || n > largestCrumb {
		if !d.spend(n, 1) {
			return nil
		}
		return allocate(n)
	}
	c := &d.crumbs
	at := (c.used + align - 1) & -align
	if at+n > len(c.block) {
		size := min(n+d.unread(), crumbBlock)
		if !d.spend(size, 1) {
			return nil
		}
		c.block, at = allocate(size), 0
	}
	c.used = at + n
	return c.block[at:c.used:c.used]
}

// shareBelow is the size below which members share allocations. The heap rounds each up to 8 KiB,
// which would add a quarter to the smallest.
const shareBelow = 512 << 10

// allocateMembers gives the heap's memory to those that have none.
func (d *decoder) allocateMembers() {
	var sharing []*member
	total := 0
	for _, m := range d.members {
		switch {
		case m.holder == kindArray || m.to != nil:
		case m.size() >= shareBelow:
			m.to = allocateLarge(m.size())
		default:
			sharing = append(sharing, m)
			if total += wholeLines(m.size()); total >= shareBelow {
				share(sharing, total)
				sharing, total = sharing[:0], 0
			}
		}
	}
	if total > 0 {
		share(sharing, total)
	}
}

func wholeLines(size int) int { return (size + 63) &^ 63 }

func share(members []*member, total int) {
	block := allocateLarge(total)
	for _, m := range members {
		m.to, block = block[:m.size()], block[wholeLines(m.size()):]
	}
}
