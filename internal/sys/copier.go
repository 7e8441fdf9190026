package sys

// A Copier copies long stretches, in the way that suits where they probably are. Steps through
// the caches are fastest on memory that has been used lately. On other memory one long copy is
// up to twice as fast, since it bypasses them and doesn't read what it will overwrite.
// It belongs to one goroutine at a time, and its zero value works.
type Copier struct {
	copied uint64
	recent [32]struct{ address, copied uint64 }
}

// cached is how many bytes can be copied before a destination has left the caches.
const cached = 16 << 20

// Copy is the function Copy.
func (c *Copier) Copy(dst, src []byte) {
	if len(src) <= copyStep || !c.cold(Address(dst), len(src)) {
		Copy(dst, src)
	} else {
		copy(dst, src)
	}
}

func (c *Copier) cold(address uint64, n int) bool {
	last := &c.recent[(address>>12)*0x9e3779b97f4a7c15>>59]
	cold := last.address != address || c.copied-last.copied > cached
	last.address, last.copied, c.copied = address, c.copied, c.copied+uint64(n)
	return cold
}
