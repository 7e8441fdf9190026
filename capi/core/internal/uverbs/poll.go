//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/verbs"
)

// A poller is the part of a completion queue that takes from it, and passes on its notifications.
type poller struct {
	stopped chan struct{}

	polling sync.Mutex
	lookout lookout
	batch   [32]verbs.Completion
}

func (q *completionQueue) startPoller(shared *C.struct_darter_cq) {
	q.lookout.post(q.cq, &shared.lookout)
	if q.stopped = make(chan struct{}); q.channel != nil {
		go q.relayNotifications()
	}
}

func (q *completionQueue) stopPoller() {
	q.lookout.recall()
	close(q.stopped)
}

func (q *completionQueue) relayNotifications() {
	for {
		select {
		case <-q.cq.Notified():
			q.notify()
		case <-q.stopped:
			return
		}
	}
}

//export uverbs_poll_cq
func uverbs_poll_cq(h C.darter_handle, room C.int, first *C.struct_ibv_wc, taken *C.int) C.int {
	q := find[*completionQueue](h)
	if q == nil || room < 0 {
		return stale()
	}
	q.polling.Lock()
	defer q.polling.Unlock()
	*taken = 0
	for out := cmem.Trusted(first, int(room)); len(out) > 0; out = out[len(q.batch):] {
		n, err := q.lookout.glance(q.batch[:min(len(out), len(q.batch))])
		for i := range n {
			showCompletion(&out[i], &q.batch[i])
		}
		if *taken += C.int(n); n < len(q.batch) {
			return status(err)
		}
	}
	return 0
}

//export uverbs_arm_cq
func uverbs_arm_cq(h C.darter_handle, solicitedOnly C.bool) C.int {
	q, mode := find[*completionQueue](h), verbs.ArmNext
	if q == nil {
		return stale()
	}
	if solicitedOnly {
		mode = verbs.ArmSolicited
	}
	// Each request gives an event of its own, but the queue holds only one signal, which the relay may not have taken yet.
	select {
	case <-q.cq.Notified():
		q.notify()
	default:
	}
	return status(q.cq.Arm(mode))
}
