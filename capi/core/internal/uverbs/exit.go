//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"sync"
	"sync/atomic"
	"time"
)

// exitPatience is how long a stalled peer can keep the process from ending.
const exitPatience = 2 * time.Second

var exiting atomic.Bool

// The process is exiting. What has completed must still be delivered, and what has arrived acknowledged. Its other
// threads may be polling, so nothing is flushed or freed.
//
//export uverbs_finish
func uverbs_finish() C.int {
	exiting.Store(true)
	done := make(chan struct{})
	go func() {
		defer close(done)
		partFromPeers()
	}()
	select {
	case <-done:
	case <-time.After(exitPatience):
	}
	return 0
}

func partFromPeers() {
	var parting sync.WaitGroup
	defer parting.Wait()
	devices.Lock()
	defer devices.Unlock()
	for _, d := range devices.open {
		if d == nil {
			continue
		}
		d.reportCounters()
		d.sessions++ // so that it never closes, and reports again
		d.guarded(func() {
			for _, q := range d.qps {
				parting.Go(q.silence)
			}
		})
	}
}
