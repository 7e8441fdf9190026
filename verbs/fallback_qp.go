package verbs

import (
	"context"
	"fmt"
	"sync/atomic"
)

// A fallbackQP implements driverPatterned for a queue pair that doesn't.
type fallbackQP struct {
	driverQP
	pd             *fallbackPD
	options        QPOptions
	number         uint32
	notify         notifier
	sendCQ, recvCQ *fallbackCQ
	shared         bool // its receives are an SRQ's

	diverted atomic.Bool             // plain requests may have to queue behind tracked ones
	fault    atomic.Pointer[QPError] // one that the device doesn't know of
	// A reset replaces these, since their completions may still be on the way.
	sends    *splitQueue // guarded by the lock of sendCQ
	receives atomic.Pointer[packQueue]
}

func (pd *fallbackPD) NewQP(options QPOptions, send, recv driverCQ, srq driverSRQ, notify notifier) (_ driverQP, err error) {
	qp := &fallbackQP{pd: pd, options: options, notify: notify, sendCQ: send.(*fallbackCQ), recvCQ: recv.(*fallbackCQ)}
	if shared, ok := srq.(*fallbackSRQ); ok {
		srq, qp.shared = shared.driverSRQ, true
		qp.receives.Store(shared.receives)
	}
	if qp.driverQP, err = pd.driverPD.NewQP(options, qp.sendCQ.driverCQ, qp.recvCQ.driverCQ, srq, notify); err != nil {
		return nil, err
	}
	qp.number = qp.Number()
	qp.open()
	pd.device.addQP(qp)
	return qp, nil
}

// open gives the queue pair empty queues.
func (qp *fallbackQP) open() {
	receives := qp.receives.Load()
	if !qp.shared {
		receives = &packQueue{pd: qp.pd, driver: qp.driverQP, pieces: qp.options.RecvPieces}
	}
	receives.attach(qp.recvCQ)
	qp.receives.Store(receives)

	qp.sendCQ.lock()
	defer qp.sendCQ.unlock()
	qp.sends = &splitQueue{qp: qp}
	qp.diverted.Store(false)
	qp.fault.Store(nil)
}

func (qp *fallbackQP) PostSend(requests []SendRequest) (int, error) {
	if qp.diverted.Load() {
		return qp.PostPatterned(requests)
	}
	return qp.driverQP.PostSend(requests)
}

func (qp *fallbackQP) PostPatterned(requests []SendRequest) (int, error) {
	qp.sendCQ.lock()
	defer qp.sendCQ.unlock()
	return qp.sends.post(requests)
}

func (qp *fallbackQP) PostRecv(requests []RecvRequest) (int, error) {
	if plainRecvs(requests) == len(requests) {
		return qp.driverQP.PostRecv(requests)
	}
	return qp.receives.Load().post(requests)
}

// fail ends the connection for a fault that the device can't see.
func (qp *fallbackQP) fail(status Status, reason string) {
	if state := qp.Query().State; state != StateReadyToReceive && state != StateReadyToSend {
		return
	}
	fault := &QPError{Status: status, Reason: reason}
	if qp.fault.CompareAndSwap(nil, fault) {
		_ = qp.driverQP.Modify(QPAttrs{State: StateError}, AttrState) // the change is made whatever the result
		qp.notify(EventQPError, fault)
	}
}

func (qp *fallbackQP) Err() error {
	if fault := qp.fault.Load(); fault != nil {
		return fault
	}
	return qp.driverQP.Err()
}

func (qp *fallbackQP) Disconnect(ctx context.Context) error {
	if fault := qp.fault.Load(); fault != nil {
		return fault
	}
	return qp.driverQP.Disconnect(ctx)
}

var errResetting = fmt.Errorf("%w: the queue pair is being reset", ErrState)

func (qp *fallbackQP) Modify(attrs QPAttrs, mask AttrMask) error {
	if mask&AttrState == 0 || attrs.State != StateReset {
		return qp.driverQP.Modify(attrs, mask)
	}
	defer qp.open()
	return qp.end(errResetting, false, func() error { return qp.driverQP.Modify(attrs, mask) })
}

func (qp *fallbackQP) Close() error {
	qp.pd.device.removeQP(qp) // before its number can be given out again
	return qp.end(ErrClosed, true, qp.driverQP.Close)
}

// end has the device drop or flush its requests, does the same with the tracked ones, and
// returns their memory to the program. From its start they are refused with the given error.
func (qp *fallbackQP) end(refusal error, flushes bool, device func() error) error {
	receives := qp.receives.Load()
	qp.sendCQ.lock()
	sends := qp.sends
	sends.stop(refusal)
	qp.sendCQ.unlock()
	if !qp.shared {
		receives.stop(refusal)
		defer receives.drop()
	}

	err := device()

	qp.sendCQ.lock()
	sends.finish(flushes)
	qp.sendCQ.unlock()
	receives.detach(qp.recvCQ, flushes && !qp.shared)
	return err
}
