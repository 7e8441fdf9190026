package dat

import (
	"cmp"
	"context"

	"github.com/darter-rdma/darter/verbs"
)

// watchDevice passes each of the device's events to the object that it concerns, until ctx ends.
func (ia *IA) watchDevice(ctx context.Context) {
	for {
		event, err := ia.device.NextEvent(ctx)
		if err != nil {
			return
		}
		ia.dispatch(event)
	}
}

func (ia *IA) dispatch(event verbs.Event) {
	ia.mu.Lock()
	defer ia.mu.Unlock()
	if event.Lost > 0 {
		for _, s := range ia.sessions {
			signal(s.stirred)
		}
	}
	switch event.Kind {
	case verbs.EventDisconnected, verbs.EventQPError:
		if s := ia.sessions[event.QP]; s != nil {
			signal(s.stirred)
		}
	case verbs.EventSRQLimit:
		if srq := ia.srqs[event.SRQ]; srq != nil {
			srq.reportLow()
		}
	case verbs.EventCQOverrun:
		for m := range ia.members {
			if evd, ok := m.(*EVD); ok && evd.cq == event.CQ {
				ia.counts.cqErrors++
				ia.report(EventOverflow, nil, EventDetail{EVD: evd, Err: cmp.Or(event.Err, errLost)})
			}
		}
	case verbs.EventDeviceFatal:
		ia.report(EventCatastrophic, nil, EventDetail{Err: event.Err})
	case verbs.EventPortDown, verbs.EventPortUp:
		// DAT has no event for these: the connections say when they break.
		ia.log.Warn("a port of the adapter changed", "adapter", ia.attrs.Name, "event", event.Kind)
	}
}

// report posts an asynchronous error. The caller has ia.mu.
func (ia *IA) report(kind EventKind, ep *EP, detail EventDetail) {
	ia.counts.asyncErrors++
	ia.async.deliver(kind, ep, detail)
}

// signal leaves a signal in a channel that holds one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
