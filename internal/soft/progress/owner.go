// Package progress decides who advances a connection: a polling caller, inline,
// or the background when nobody polls.
package progress

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/darter-rdma/darter/internal/sys"
)

// The low bits of an owner word. The rest counts its releases.
const (
	held    = 1
	aside   = 2 // the holder has no reference to registered memory
	release = 4
)

// An Owner is the word that gives one goroutine a connection. It is held only for
// bounded work that never blocks, and costs one atomic operation to take and none
// to release. Its zero value is free.
type Owner struct {
	word atomic.Uint64
	// wanted is set while a goroutine waits for the word. Everyone else gives way to
	// it, or a loop of posts or polls would never let it in.
	wanted  atomic.Bool
	waiters sync.Mutex // where those behind it sleep
}

// TryLock takes the word, unless somebody has it or is waiting for it.
func (o *Owner) TryLock() bool {
	w := o.word.Load()
	return w&held == 0 && !o.wanted.Load() && o.word.CompareAndSwap(w, w|held)
}

// Lock takes the word.
func (o *Owner) Lock() {
	if o.TryLock() {
		return
	}
	o.waiters.Lock()
	defer o.waiters.Unlock()
	o.wanted.Store(true)
	defer o.wanted.Store(false)
	for tries := 0; ; tries++ {
		if w := o.word.Load(); w&held == 0 && o.word.CompareAndSwap(w, w|held) {
			return
		}
		Backoff(tries)
	}
}

// Unlock releases the word.
func (o *Owner) Unlock() { sys.Release64(&o.word, o.word.Load()+release-held) }

// unlockUnchanged is Unlock for a holder that has done nothing, and returns the word, which is as before.
func (o *Owner) unlockUnchanged() uint64 {
	w := o.word.Load() - held
	sys.Release64(&o.word, w)
	return w
}

// Quiesce returns once the present holder, if any, has dropped whatever it looked
// up before the call.
func (o *Owner) Quiesce() {
	if w := o.word.Load(); w&(held|aside) == held {
		for tries := 0; o.word.Load() == w; tries++ {
			Backoff(tries)
		}
	}
}

// StepAside runs wait, during which Quiesce doesn't wait for the caller, so that
// two holders can wait for each other. The caller holds the word, and must look
// up its memory afresh afterwards.
func (o *Owner) StepAside(wait func()) {
	o.word.Add(aside)
	wait()
	o.word.Add(release - aside)
}

// Backoff delays a loop that awaits another thread, the longer the more it has
// tried: that thread may be waiting for this one's core.
func Backoff(tries int) {
	switch {
	case tries < 64:
		sys.Pause()
	case tries < 256:
		runtime.Gosched()
		giveWay(sys.Elapsed())
	default:
		time.Sleep(20 * time.Microsecond)
	}
}
