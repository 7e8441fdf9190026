package progress

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

func start(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	return done
}

func await(t *testing.T, done <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(20 * time.Second):
		t.Fatalf("%s hangs", what)
	}
}

func TestOwnerExcludes(t *testing.T) {
	const goroutines, rounds = 4, 5000
	var o Owner
	var wg sync.WaitGroup
	count := 0
	for g := range goroutines {
		wg.Go(func() {
			for round := range rounds {
				if g%2 == 0 || !o.TryLock() {
					o.Lock()
				}
				seen := count
				if round%100 == 0 {
					o.StepAside(runtime.Gosched)
				}
				count = seen + 1
				o.Unlock()
			}
		})
	}
	if await(t, start(wg.Wait), "locking"); count != goroutines*rounds {
		t.Errorf("%d increments survived, want %d", count, goroutines*rounds)
	}
}

func TestPollersGiveWay(t *testing.T) {
	var o Owner
	if !o.TryLock() || o.TryLock() {
		t.Fatal("TryLock doesn't follow the holder")
	}
	waiter := start(o.Lock)
	for !o.wanted.Load() {
		runtime.Gosched()
	}
	if o.Unlock(); o.TryLock() {
		t.Fatal("a poller overtook a waiting Lock")
	}
	await(t, waiter, "Lock")
}

func TestQuiesceWaitsForThePresentHolderOnly(t *testing.T) {
	var o Owner
	await(t, start(o.Quiesce), "Quiesce of a free word")

	o.Lock()
	done := start(o.Quiesce)
	select {
	case <-done:
		t.Fatal("Quiesce didn't wait for the holder")
	case <-time.After(20 * time.Millisecond):
	}
	// A holder that is never seen to let go doesn't hold it up for ever.
	await(t, start(func() {
		for {
			o.Unlock()
			o.Lock()
			select {
			case <-done:
				return
			case <-time.After(time.Millisecond):
			}
		}
	}), "Quiesce of a busy word")
}

func TestHoldersCanQuiesceEachOther(t *testing.T) {
	var a, b Owner
	a.Lock()
	b.Lock()
	hold := func(o *Owner) func() {
		return func() {
			defer o.Unlock()
			o.StepAside(func() {
				a.Quiesce()
				b.Quiesce()
			})
		}
	}
	first, second := start(hold(&a)), start(hold(&b))
	await(t, first, "the first holder")
	await(t, second, "the second holder")
}

func TestLockingAgainGivesWayToAWaiter(t *testing.T) {
	var o Owner
	var waiterWent bool
	o.Lock()
	go func() {
		o.Lock()
		waiterWent = true
		o.Unlock()
	}()
	for !o.wanted.Load() {
		runtime.Gosched()
	}
	o.Unlock()
	o.Lock()
	defer o.Unlock()
	if !waiterWent {
		t.Error("the holder took the word again ahead of a waiter")
	}
}
