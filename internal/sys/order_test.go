package sys

import (
	"bytes"
	"testing"
)

func checkCopy(t *testing.T, copyTo func(dst, src []byte), n int) {
	t.Helper()
	const margin = 40
	period := []byte("a text whose length, 41, divides no step.")
	for skew := range 3 {
		src, dst := bytes.Repeat(period, n/len(period)+2)[skew:][:n], make([]byte, margin+n+margin)
		want := bytes.Clone(dst)
		copy(want[margin-skew:], src)
		if copyTo(dst[margin-skew:], src); !bytes.Equal(dst, want) {
			t.Fatalf("a copy of %d bytes, skewed by %d, is wrong", n, skew)
		}
	}
}

func TestCopies(t *testing.T) {
	for n := range 33 {
		checkCopy(t, CopyTiny, n)
	}
	for n := range 260 {
		checkCopy(t, CopyToMemory, n)
	}
	for _, near := range []int{0, copyStep - 10, 2*copyStep - 10} {
		for n := near; n < near+20; n++ {
			checkCopy(t, Copy, n)
			checkCopy(t, CopyOrdered, n)
		}
	}
}
