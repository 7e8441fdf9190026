//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"

	"github.com/darter-rdma/darter/capi/core/internal/eventq"
	"github.com/darter-rdma/darter/verbs"
)

// An asyncEvent is an ibv_async_event.
type asyncEvent struct {
	kind    C.enum_ibv_event_type
	element uintptr
}

// routeEvents takes each of the device's events to the session of its object, until the device is closed.
func (d *device) routeEvents() {
	for {
		event, err := d.NextEvent(context.Background())
		if err != nil {
			return
		}
		if event.Lost > 0 {
			Logger().Warn("asynchronous events were lost", "count", event.Lost)
		}
		var qp *QP
		d.mu.Lock()
		cq, srq := d.cqs[event.CQ], d.srqs[event.SRQ]
		if event.QP != nil {
			qp = d.qps[event.QP.Number()]
		}
		d.mu.Unlock()
		switch {
		case qp != nil:
			qp.heed(event)
		case cq != nil:
			cq.raise(C.IBV_EVENT_CQ_ERR)
		case srq != nil:
			srq.limit.Store(0)
			srq.raise(C.IBV_EVENT_SRQ_LIMIT_REACHED)
		}
	}
}

// heed raises an event for what no completion has told. A disconnection is the connection manager's to report.
func (q *QP) heed(event verbs.Event) {
	if event.Kind == verbs.EventLastReceive {
		q.raise(C.IBV_EVENT_QP_LAST_WQE_REACHED)
		return
	}
	if fault, ok := errors.AsType[*verbs.QPError](event.Err); ok {
		remote := fault.Status >= verbs.StatusRemoteInvalidRequest
		switch {
		case fault.Status == verbs.StatusLocalAccess:
			q.raise(C.IBV_EVENT_QP_ACCESS_ERR)
		case fault.Status == verbs.StatusBadResponse, remote && !q.owner.device.Capabilities().Acknowledged:
			q.raise(C.IBV_EVENT_QP_FATAL)
		}
	}
	q.mu.Lock()
	ended := q.ended
	q.mu.Unlock()
	if ended != nil && q.qp.Err() != nil { // or the event is from before a reset
		ended()
	}
}

func (o *object) raise(kind C.enum_ibv_event_type) {
	if !o.owner.async.Push(&o.events, asyncEvent{kind, o.address}) {
		Logger().Warn("an asynchronous event was dropped; read them with ibv_get_async_event", "waiting", eventq.Limit)
	}
}

// The element is zero if there is no event.
//
//export uverbs_next_async_event
func uverbs_next_async_event(h C.darter_handle, kind *C.enum_ibv_event_type, element *C.uintptr_t) C.int {
	s := find[*session](h)
	if s == nil {
		return C.ESTALE
	}
	event, _ := s.async.Pop()
	*kind, *element = event.kind, C.uintptr_t(event.element)
	return 0
}
