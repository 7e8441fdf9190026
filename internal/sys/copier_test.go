package sys

import (
	"bytes"
	"testing"
)

func TestCopierKnowsWhatIsCached(t *testing.T) {
	const size = 1 << 20
	var c Copier
	if !c.cold(size, size) || c.cold(size, size) {
		t.Fatal("a destination must be cold at first, and not just after its use")
	}
	for i := range uint64(cached / size) {
		c.cold((i+2)*size, size)
	}
	if !c.cold(size, size) {
		t.Fatal("a destination is still taken for cached after more than the caches hold")
	}
}

func TestCopierCopiesEitherWay(t *testing.T) {
	var c Copier
	dst := make([]byte, 1<<20+3)
	for round := range byte(2) {
		src := bytes.Repeat([]byte{round, 1, 2, 3, 4}, len(dst)/5)
		if c.Copy(dst, src); !bytes.Equal(dst[:len(src)], src) {
			t.Fatalf("copy %d differs", round)
		}
	}
}
