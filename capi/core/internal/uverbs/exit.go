//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// exitPatience is how long a stalled peer can keep the process from ending.
const exitPatience = 2 * time.Second

// The process is exiting. What has completed must still be delivered, and what has arrived acknowledged. Its other
// threads may be polling, so nothing is flushed or freed.
//
//export uverbs_finish
func uverbs_finish() C.int {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var parting sync.WaitGroup
		devices.Lock()
		for _, d := range devices.open {
			if d == nil {
				continue
			}
			d.reportCounters()
			d.sessions++ // a later destructor may close its context, and mustn't report again
			var qps []*QP
			d.guarded(func() { qps = slices.Collect(maps.Values(d.qps)) })
			for _, q := range qps {
				parting.Go(q.silence)
			}
		}
		devices.Unlock()
		parting.Wait()
	}()
	select {
	case <-done:
	case <-time.After(exitPatience):
	}
	return 0
}
