package sys

import (
	"bytes"
	"sync/atomic"
	"testing"
	"time"
)

// The watcher spins on the last byte, as a program that polls its memory does. The
// memory is mapped, so the race detector leaves this deliberate race alone.
func TestCopyOrderedStoresTheLastByteLast(t *testing.T) {
	for _, n := range []int{3, 8, 9, 100, 4096, 70_000} {
		memory := newMemory(t, n)
		dst := memory.Bytes()
		var seen atomic.Int32
		const rounds = 50
		written := make(chan struct{})
		go func() {
			defer close(written)
			for round := int32(1); round <= rounds; round++ {
				CopyOrdered(dst, bytes.Repeat([]byte{byte(round)}, n))
				spinUntil(func() bool { return seen.Load() == round })
			}
		}()
		for round := byte(1); round <= rounds; round++ {
			spinUntil(func() bool { return dst[n-1] == round })
			if Fence(); dst[n-2] != round || bytes.Count(dst, []byte{round}) != n {
				t.Errorf("the last of %d bytes came before another", n)
			}
			seen.Add(1)
		}
		<-written
	}
}

func spinUntil(condition func() bool) {
	for tries := 0; !condition(); tries++ {
		if Fence(); tries > 5000 {
			time.Sleep(time.Microsecond) // the other goroutine may need this core
		}
	}
}
