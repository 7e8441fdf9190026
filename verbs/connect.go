package verbs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"
)

// ConnOptions configures one end's part in making a connection.
type ConnOptions struct {
	// PrivateData is handed to the peer. It holds at most [Limits.PrivateData]
	// bytes, and is the caller's again when the call returns.
	PrivateData []byte
	// Source, if set, is the address of this host that [QP.Connect] or [Device.Resolve] asks
	// from, in place of the route's. The call fails if it is another host's, and a wildcard counts
	// as not set. Its port is the transport's choice if it is zero, and always on an adapter.
	// Only TCP binds that port: elsewhere it is a label for the listener, which proves nothing.
	// Other calls ignore it.
	Source netip.AddrPort
}

// settled returns the options as a driver gets them.
func (o ConnOptions) settled() ConnOptions {
	addr := o.Source.Addr().Unmap()
	if o.Source = netip.AddrPortFrom(addr, o.Source.Port()); !addr.IsValid() || addr.IsUnspecified() {
		o.Source = netip.AddrPort{}
	}
	return o
}

// ConnInfo is what the other end said while connecting. It belongs to the caller.
type ConnInfo struct {
	// LocalAddr and RemoteAddr are the two ends. A transport that gives the
	// connecting end no port reports zero for it.
	LocalAddr, RemoteAddr netip.AddrPort
	// PrivateData is the peer's. Through an adapter, or from another stack, it may have zeros after it,
	// even beyond [Limits.PrivateData]; so let it state its own length.
	PrivateData []byte
	// QPN is the number of the peer's queue pair, or zero if the transport doesn't say.
	QPN uint32
	// MaxReads and MaxPeerReads are the peer's own [QPAttrs], or zero if its
	// protocol doesn't say.
	MaxReads, MaxPeerReads int
	// ChannelBinding is unique to an encrypted connection, and the same on both of its ends.
	// It is empty without TLS. Behind a proxy that ends TLS the two ends get different
	// values, so a proof of identity that covers it can't be relayed. It isn't a key.
	ChannelBinding []byte
}

const (
	// connectTimeout bounds a connection attempt whose context has no deadline.
	connectTimeout = 30 * time.Second
	// A refusal is retried after about 4, 8, ... 256 ms: half a second in all.
	firstRetry = 4 * time.Millisecond
	lastRetry  = 256 * time.Millisecond
)

// Connect connects a queue pair in [StateInit] to the listener at address, a
// "host:port", and leaves it in [StateReadyToSend]. Post receives beforehand.
//
// A refusal is retried for about half a second before it is reported as
// [ErrRefused]. A rejection is a [*RejectError]. If ctx has no deadline, Connect
// gives up with [ErrTimeout] after 30 s. After a failure it can be called again.
func (qp *QP) Connect(ctx context.Context, address string, options ConnOptions) (ConnInfo, error) {
	var info ConnInfo
	err := qp.establish(ctx, connectRequest, options, func(ctx context.Context) error {
		return whileRefused(ctx, func() (err error) {
			info, err = qp.driver.Connect(ctx, address, options.settled())
			return err
		})
	})
	if err != nil {
		return ConnInfo{}, fmt.Errorf("connect to %q on %s: %w", address, qp.device.name, err)
	}
	qp.device.log.Debug("connected", "qp", qp.Number(), "peer", info.RemoteAddr)
	return info, nil
}

func whileRefused(ctx context.Context, attempt func() error) error {
	for delay := firstRetry; ; delay *= 2 {
		err := attempt()
		if !errors.Is(err, ErrRefused) || delay > lastRetry {
			return err
		}
		select {
		case <-time.After(delay/2 + rand.N(delay)):
		case <-ctx.Done():
			return err
		}
	}
}

func boundConnect(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, bounded := ctx.Deadline(); bounded {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, connectTimeout, ErrTimeout)
}

// withCause adds to the error of a handshake why its bounded context has ended, if it has.
func withCause(ctx context.Context, err error) error {
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		<-ctx.Done() // a socket can notice the deadline first
	}
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w (%w)", cause, err)
	}
	return err
}

var errNoPeer = fmt.Errorf("%w: a datagram queue pair has no peer; give each request a Destination, which Device.Resolve can find", ErrInvalid)

// establish runs a handshake, during which the state can't be modified and
// Close cancels the context.
func (qp *QP) establish(ctx context.Context, own message, options ConnOptions, handshake func(context.Context) error) error {
	if qp.options.Type == Datagram {
		return errNoPeer
	}
	if err := qp.device.checkPrivateData(own, options.PrivateData); err != nil {
		return err
	}
	ctx, stop := boundConnect(ctx)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	qp.control.Lock()
	state, err := qp.settledState()
	if err == nil && state != StateInit {
		err = fmt.Errorf("%w: the queue pair is in %q, but connects only from %q", ErrState, state, StateInit)
	}
	if err != nil {
		qp.control.Unlock()
		return err
	}
	qp.cancelConnect = func() { cancel(ErrClosed) }
	qp.control.Unlock()

	if err = ctx.Err(); err == nil {
		err = handshake(ctx)
	}

	qp.control.Lock()
	defer qp.control.Unlock()
	qp.cancelConnect = nil
	return withCause(ctx, err)
}

// Disconnect ends the connection: the queue pair enters [StateError] and flushes
// its outstanding requests, and so does the peer's, after it has received
// whatever completed here as sent.
//
// Disconnect then waits for the peer to confirm, until ctx ends or for
// [QPAttrs.Timeout]. An error leaves this end disconnected all the same. It is a
// [*QPError] if the connection had failed, or if the peer refused or dropped something
// that had completed. If the peer disconnected first, the result is nil.
func (qp *QP) Disconnect(ctx context.Context) error {
	qp.control.Lock()
	state, err := qp.settledState()
	qp.control.Unlock()
	if err == nil && (state < StateReadyToReceive || qp.options.Type == Datagram) {
		err = fmt.Errorf("%w: the queue pair isn't connected", ErrState)
	}
	if err == nil {
		err = qp.driver.Disconnect(ctx)
	}
	if err != nil {
		return fmt.Errorf("disconnect %s: %w", qp.label(), err)
	}
	return nil
}
