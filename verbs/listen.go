package verbs

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// ListenOptions configures a listener.
type ListenOptions struct {
	_ [0]func() // rules == out, so that a slice or a function can be added

	// Type is that of the queue pairs that requests are accepted with; by default
	// [Reliable]. With [Datagram] they come from [Device.Resolve], and the ports are
	// rdma_cm's for UDP instead of those for TCP.
	Type QPType
	// Backlog is how many requests can wait for [Listener.Next]; by default
	// 1024. Further clients are held back, not lost.
	Backlog int
	// HandshakeTimeout is how long a client has to state its request before it
	// is dropped; by default 10 s.
	HandshakeTimeout time.Duration
}

// A Listener receives connection requests. It is safe for concurrent use.
type Listener struct {
	object
	driver driverListener
	serves QPType
}

// Listen starts listening at address, a "host:port". An empty host means every
// local address, and port 0 a free port. The caller must close the listener.
//
// Anyone who can reach the address can ask to connect, unless the device was opened
// with TLS that checks clients.
func (d *Device) Listen(address string, options ListenOptions) (*Listener, error) {
	ln := &Listener{serves: options.Type}
	err := d.create(&ln.object, kindListener, unlimited, func() (err error) {
		if err := d.checkType(options.Type); err != nil {
			return err
		}
		if err := settle(setting{"Backlog", &options.Backlog, 1024, d.limits.Backlog}); err != nil {
			return err
		}
		if options.HandshakeTimeout < 0 {
			return fmt.Errorf("%w: HandshakeTimeout can't be negative", ErrInvalid)
		}
		if options.HandshakeTimeout == 0 {
			options.HandshakeTimeout = 10 * time.Second
		}
		ln.driver, err = d.driver.Listen(address, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	d.log.Debug("listening", "address", ln.Addr())
	return ln, nil
}

// Addr returns the address and port listened on.
func (ln *Listener) Addr() netip.AddrPort { return ln.driver.Addr() }

// Next waits for a connection request, until ctx ends or the listener is closed.
// The caller must accept or reject it; the listener can be closed first.
func (ln *Listener) Next(ctx context.Context) (*ConnRequest, error) {
	driver, err := ln.driver.Next(ctx)
	if err != nil {
		return nil, err
	}
	r := &ConnRequest{driver: driver, wants: ln.serves}
	if err := ln.device.create(&r.object, kindConnRequest, unlimited, func() error { return nil }); err != nil {
		return nil, errors.Join(err, driver.Reject(nil))
	}
	return r, nil
}

// Close stops listening, drops the requests that Next hasn't returned, and ends
// any Next with [ErrClosed]. Connections are unaffected.
func (ln *Listener) Close() error { return ln.close(ln.driver.Close) }

// A ConnRequest is a peer's wish to connect. It holds the device open until it
// is answered. It is safe for concurrent use; later answers get [ErrClosed].
type ConnRequest struct {
	object
	driver driverConnRequest
	wants  QPType
}

// Info returns what the peer said.
func (r *ConnRequest) Info() ConnInfo { return r.driver.Info() }

// Accept connects qp, which must be in [StateInit], to the peer, and leaves it in
// [StateReadyToSend]. Post receives beforehand. If the arguments or qp's state
// are wrong, or ctx has already ended, the request remains to be answered.
//
// A datagram queue pair must be ready to receive, and stays as it is: the peer only
// learns its number and key. So one can answer any number of requests. An adapter
// can announce only the default [QPAttrs.QKey], and returns [ErrUnsupported] for another.
func (r *ConnRequest) Accept(ctx context.Context, qp *QP, options ConnOptions) error {
	if qp == nil || qp.device != r.device || qp.options.Type != r.wants {
		return fmt.Errorf("accept: %w: it takes a queue pair of the listener's device and type", ErrInvalid)
	}
	accept, reply := qp.establish, connectAcceptance
	if r.wants == Datagram {
		accept, reply = qp.announce, serviceAnswer
	}
	err := accept(ctx, reply, options, func(ctx context.Context) error {
		return r.answer(func() error { return r.driver.Accept(ctx, bareQP(qp.driver), options) })
	})
	if err != nil {
		return fmt.Errorf("accept from %v: %w", r.Info().RemoteAddr, err)
	}
	r.device.log.Debug("accepted", "qp", qp.Number(), "peer", r.Info().RemoteAddr)
	return nil
}

// Reject turns the peer down, and hands it privateData in a [RejectError].
func (r *ConnRequest) Reject(privateData []byte) error {
	reply := connectRejection
	if r.wants == Datagram {
		reply = serviceAnswer
	}
	err := r.device.checkPrivateData(reply, privateData)
	if err == nil {
		err = r.answer(func() error { return r.driver.Reject(privateData) })
	}
	if err != nil {
		return fmt.Errorf("reject %v: %w", r.Info().RemoteAddr, err)
	}
	return nil
}

func (r *ConnRequest) answer(reply func() error) error {
	if r.closed.Swap(true) {
		return r.checkOpen()
	}
	defer r.unlink()
	return reply()
}
