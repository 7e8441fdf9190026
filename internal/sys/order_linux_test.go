package sys

import (
	"bytes"
	"sync"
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

// Programs signal one another by writing a word, so a watcher must never see half of one.
func TestCopyOrderedStoresTheLastWordWhole(t *testing.T) {
	dst := newMemory(t, 16).Bytes()
	word := View[atomic.Uint64](dst[8:])
	var stop atomic.Bool
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop.Store(true)
	writer.Go(func() {
		both := [2][]byte{make([]byte, 16), bytes.Repeat([]byte{0xff}, 16)}
		for round := 0; !stop.Load(); round++ {
			start := round / 2 % 2 * 8 // with and without bytes before the word
			CopyOrdered(dst[start:], both[round%2][start:])
		}
	})
	var last uint64
	for changes, start := 0, time.Now(); changes < 10_000 && time.Since(start) < time.Second; {
		seen := word.Load()
		if seen != 0 && ^seen != 0 {
			t.Fatalf("saw %#016x, which is parts of two words", seen)
		}
		if seen != last {
			changes, last = changes+1, seen
		}
	}
}

func spinUntil(condition func() bool) {
	for tries := 0; !condition(); tries++ {
		if Fence(); tries > 5000 {
			time.Sleep(time.Microsecond) // the other goroutine may need this core
		}
	}
}
