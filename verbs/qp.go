package verbs

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A QPType is the service that a queue pair gives.
type QPType uint8

const (
	// Reliable delivers every message once and in order, to one peer.
	Reliable QPType = iota
	// Datagram sends single packets to any [Destination], and receives from anybody. They may
	// be lost or reordered, and a send's completion says only that it has left. One that finds
	// no receive, or too short a one, or has the wrong key, is dropped and counted in
	// [Device.Counters]; an adapter counts none, and may fail the receive that is too short.
	// It needs [Capabilities.Datagrams].
	Datagram
)

const (
	defaultDepth  = 128
	defaultPieces = 4
	defaultInline = 128
)

// QPOptions configures a queue pair. Only SendCQ must be set.
type QPOptions struct {
	// Type is the service; by default [Reliable].
	Type QPType
	// SendCQ gets the completions of [QP.PostSend].
	SendCQ *CQ
	// RecvCQ gets the completions of receives; by default SendCQ.
	RecvCQ *CQ
	// SRQ, if set, supplies the receives. It must be of the same domain.
	SRQ *SRQ
	// SendDepth is how many requests can wait to be started; by default 128.
	// At least so many can be outstanding on any device.
	SendDepth int
	// InFlight is how many requests the device carries at once, beyond
	// SendDepth: one that waits for the peer holds no place in the send queue.
	// By default it equals SendDepth.
	InFlight int
	// RecvDepth is how many receives can be posted; by default 128.
	RecvDepth int
	// SendPieces is the longest Local of a [SendRequest]; by default 4.
	SendPieces int
	// RecvPieces is the longest Local of a [RecvRequest]; by default 4.
	RecvPieces int
	// MaxInline is the threshold for inline data: the longest Inline of a
	// [SendRequest]; by default 128 bytes.
	MaxInline int
}

// A QP is a queue pair: one end of a connection. It starts in [StateInit], where
// receives can be posted, and is connected by [QP.Connect], [ConnRequest.Accept]
// or [QP.Modify]. One of type [Datagram] has no peer, and only Modify makes it ready.
// It is safe for concurrent use; requests take the order in which their posts happen.
type QP struct {
	object
	driver   driverQP
	pd       *PD
	options  QPOptions
	ops      opSet // what the device can do
	plainOps opSet // the sends and writes among them, unless they need a destination

	control       sync.Mutex         // serialises changes of state
	cancelConnect context.CancelFunc // set while connecting
	groups        []GID
}

// NewQP creates a queue pair, which the caller must close.
func (pd *PD) NewQP(options QPOptions) (*QP, error) {
	d := pd.device
	if err := options.settle(pd); err != nil {
		return nil, fmt.Errorf("new queue pair: %w", err)
	}
	qp := &QP{pd: pd, options: options, ops: supportedOps(d.caps)}
	if options.Type == Reliable {
		qp.plainOps = qp.ops & payloadOps
	}
	holds := []*object{&pd.object, &options.SendCQ.object, &options.RecvCQ.object}
	var srq driverSRQ
	if options.SRQ != nil {
		srq, holds = options.SRQ.driver, append(holds, &options.SRQ.object)
	}
	err := d.create(&qp.object, kindQP, d.limits.QueuePairs, func() (err error) {
		qp.driver, err = pd.driver.NewQP(options, options.SendCQ.driver, options.RecvCQ.driver, srq,
			d.notifier(Event{QP: qp}))
		if _, ok := qp.driver.(driverPatterned); err == nil && !ok {
			err = errors.Join(fmt.Errorf("%w: device %s claims Capabilities.Patterns, but its queue pairs take none",
				ErrUnsupported, d.name), qp.driver.Close())
		}
		return err
	}, holds...)
	if err != nil {
		return nil, err
	}
	return qp, nil
}

func (d *Device) checkType(t QPType) error {
	switch {
	case t > Datagram:
		return fmt.Errorf("%w: unknown QPType %d", ErrInvalid, t)
	case t == Datagram && !d.caps.Datagrams:
		return d.lacks(datagrams)
	}
	return nil
}

func (o *QPOptions) settle(pd *PD) error {
	d := pd.device
	switch err := d.checkType(o.Type); {
	case err != nil:
		return err
	case o.SendCQ == nil:
		return fmt.Errorf("%w: SendCQ must be set", ErrInvalid)
	case o.SRQ != nil && o.SRQ.pd != pd:
		return fmt.Errorf("%w: the SRQ belongs to another protection domain", ErrInvalid)
	}
	if o.RecvCQ == nil {
		o.RecvCQ = o.SendCQ
	}
	if o.InFlight == 0 {
		o.InFlight = o.SendDepth
	}
	return settle(
		setting{"SendDepth", &o.SendDepth, defaultDepth, d.limits.QueueDepth},
		setting{"InFlight", &o.InFlight, defaultDepth, d.limits.QueueDepth},
		setting{"RecvDepth", &o.RecvDepth, defaultDepth, d.limits.QueueDepth},
		setting{"SendPieces", &o.SendPieces, defaultPieces, d.limits.Pieces},
		setting{"RecvPieces", &o.RecvPieces, defaultPieces, d.limits.Pieces},
		setting{"MaxInline", &o.MaxInline, defaultInline, d.limits.Inline},
	)
}

// Number returns the number that identifies the queue pair in completions.
func (qp *QP) Number() uint32 { return qp.driver.Number() }

// Options returns the queue pair's options, with the defaults filled in.
func (qp *QP) Options() QPOptions { return qp.options }

// Err returns why the queue pair is in [StateError], and nil in other states:
// [ErrDisconnected] if either end closed the connection or the peer's process
// ended, or else a [*QPError].
func (qp *QP) Err() error { return qp.driver.Err() }

// Close disconnects the queue pair, flushes its outstanding requests to their
// completion queues, and releases it, whatever the result.
//
// Whatever completed as sent is still delivered. For that Close waits as long as the
// peer keeps taking bytes, up to [QPAttrs.Timeout]. If it takes none for two seconds,
// Close returns [ErrTimeout], and delivery is tried for as long as the device is open,
// up to the same limit. To learn whether the peer accepted everything, or to be sure
// that a frozen one has finished writing, call [QP.Disconnect] first.
func (qp *QP) Close() error {
	var undelivered error
	err := qp.close(func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		if qp.cancelConnect != nil {
			qp.cancelConnect()
		}
		undelivered = errors.Join(qp.leaveGroups(), qp.driver.Close())
		qp.device.events.forget(qp)
		return nil
	})
	if undelivered != nil {
		return fmt.Errorf("close %s: %w", qp.label(), undelivered)
	}
	return err
}
