package ibverbs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// takeNotification passes on one event of the completion channel.
func (d *device) takeNotification(receiver *ibv.Receiver) error {
	subject, err := receiver.Next(d.channel)
	if err != nil {
		return err
	}
	if c := ownerOf(d, d.cqs, subject); c != nil {
		c.heard()
	}
	return nil
}

// takeEvent handles one asynchronous event.
func (d *device) takeEvent() error {
	d.eventMu.Lock()
	defer d.eventMu.Unlock()
	return d.context.NextEvent(d.handle)
}

// catchUp returns once every asynchronous event so far has had its effect.
func (d *device) catchUp() { _ = takeAll(d.takeEvent) }

// handle takes no lock of a queue's, whose holder may be waiting for the event to be acknowledged.
func (d *device) handle(event ibv.AsyncEvent) {
	d.log.Debug("adapter event", "type", event.Type)
	switch event.Type {
	case ibv.EventQPFatal, ibv.EventQPRequestError, ibv.EventQPAccessError:
		if q := ownerOf(d, d.qps, event.Subject); q != nil {
			q.blame(qpFaults[event.Type])
		}
	case ibv.EventLastReceive:
		if q := ownerOf(d, d.qps, event.Subject); q != nil {
			q.lastReceive.Store(true)
		}
	case ibv.EventSRQLimit:
		if s := ownerOf(d, d.srqs, event.Subject); s != nil {
			s.notify(verbs.EventSRQLimit, nil)
		}
	case ibv.EventSRQError:
		if s := ownerOf(d, d.srqs, event.Subject); s != nil {
			d.blameAll(errSharedQueue, func(q *qp) bool { return q.shared == s })
		}
	case ibv.EventCQError:
		if c := ownerOf(d, d.cqs, event.Subject); c != nil {
			c.notify(verbs.EventCQOverrun, errCompletionQueue)
			d.blameAll(errCompletionQueue, func(q *qp) bool { return q.send.cq == c || q.recv.cq == c })
		}
	case ibv.EventPortError:
		d.portDown(event.Port())
	case ibv.EventPortActive:
		d.home.Store(nil)
		d.report(verbs.Event{Kind: verbs.EventPortUp, Port: event.Port()})
	case ibv.EventGIDChange, ibv.EventLIDChange, ibv.EventPKeyChange:
		d.home.Store(nil)
	case ibv.EventDeviceFatal:
		d.lose(errors.New("the adapter reports a fatal error"))
	}
}

var (
	qpFaults = map[uint32]*verbs.QPError{
		ibv.EventQPFatal:        {Status: verbs.StatusLocalOperation, Reason: "the adapter has given up the queue pair"},
		ibv.EventQPRequestError: {Status: verbs.StatusLocalAccess, Reason: "the adapter reports an invalid request"},
		ibv.EventQPAccessError:  {Status: verbs.StatusLocalAccess, Reason: "the adapter reports an access that no key allows"},
	}
	errSharedQueue     = &verbs.QPError{Status: verbs.StatusLocalOperation, Reason: "the adapter has given up the shared receive queue"}
	errCompletionQueue = &verbs.QPError{Status: verbs.StatusLocalOperation, Reason: "the adapter has given up the completion queue"}
)

func (d *device) portDown(number uint8) {
	d.home.Store(nil)
	cause := d.errPortDown(number)
	d.log.Warn("port down", "port", number)
	d.report(verbs.Event{Kind: verbs.EventPortDown, Port: number, Err: cause})
	d.blameAll(&verbs.QPError{Status: verbs.StatusRetryExceeded, Reason: cause.Error()},
		func(q *qp) bool { return q.connectedBy.Load() == uint32(number) })
}

// lose gives up the adapter.
func (d *device) lose(cause error) {
	if errors.Is(cause, syscall.EACCES) {
		d.disowned.Store(true)
	}
	if d.fatal.Swap(true) {
		return
	}
	close(d.lost)
	d.log.Error("adapter lost", "error", cause)
	fault := d.errFatal()
	d.report(verbs.Event{Kind: verbs.EventDeviceFatal, Err: fmt.Errorf("%w (%w)", fault, cause)})
	d.blameAll(fault, func(*qp) bool { return true })
}

func (d *device) report(event verbs.Event) {
	if notify := d.notify.Load(); notify != nil {
		(*notify)(event)
	}
}

func (d *device) blameAll(fault *verbs.QPError, touched func(*qp) bool) {
	d.mu.Lock()
	all := slices.Collect(maps.Values(d.qps))
	d.mu.Unlock()
	for _, q := range all {
		if touched(q) {
			q.blame(fault)
		}
	}
}

func takeAll(next func() error) error {
	for {
		switch err := next(); {
		case err == nil, errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EAGAIN):
			return nil
		default:
			return err
		}
	}
}
