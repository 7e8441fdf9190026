package dat

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// ConnectOptions configures a connection request. The zero value works.
type ConnectOptions struct {
	// Timeout is how long the peer has to answer. Zero is for ever.
	Timeout time.Duration
	// PrivateData is handed to the peer. It holds at most [IAAttrs.PrivateData] bytes.
	PrivateData []byte
}

// A handshake connects a queue pair, from either side.
type handshake func(context.Context, *verbs.QP) (datcm.Connection, error)

// Connect asks the service point with a qualifier at an address for a connection; that of a common service point is its port.
// It doesn't block. The endpoint enters [StateActivePending], and its ConnectEVD gets the outcome.
//
// A datagram endpoint only exchanges addresses with its peer, and can do so with any number at once. It is in [StateConnected] from the first call.
func (ep *EP) Connect(to netip.Addr, qualifier uint64, options ConnectOptions) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	return ep.connect(to.Unmap(), qualifier, options)
}

// DupConnect is [EP.Connect] to the service point that another endpoint has connected to.
func (ep *EP) DupConnect(other *EP, options ConnectOptions) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	if err := memberOf(ia, other, SubHandleEP); err != nil {
		return err
	}
	switch {
	case other.state != StateConnected:
		return other.wrongState("have its connection duplicated")
	case other.qualifier == 0:
		return failure(ErrInvalidParameter, SubArg2, "the other endpoint didn't connect to a service point, so there is none to ask again")
	}
	return ep.connect(other.remote.Addr(), other.qualifier, options)
}

func (ep *EP) connect(to netip.Addr, qualifier uint64, options ConnectOptions) error {
	switch {
	case !to.IsValid():
		return failure(ErrInvalidAddress, SubAddressMalformed, "the peer's address is missing")
	case to.IsMulticast():
		return failure(ErrInvalidAddress, SubAddressUnsupported, "%v is a group, and not a peer", to)
	case qualifier == 0:
		return failure(ErrInvalidParameter, SubArg3, "no service point has the qualifier 0")
	}
	private := slices.Clone(options.PrivateData)
	err := ep.initiate(options, func(ctx context.Context, qp *verbs.QP) (datcm.Connection, error) {
		return ep.ia.manager.Connect(ctx, qp, to, qualifier, private)
	})
	if err == nil && !ep.options.Datagram {
		ep.remote, ep.qualifier = netip.AddrPortFrom(to, 0), qualifier
	}
	return err
}

// initiate starts the active side of a connection. The caller has ia.mu.
func (ep *EP) initiate(options ConnectOptions, connect handshake) error {
	if options.Timeout < 0 {
		return failure(ErrInvalidParameter, SubArg4, "the timeout is negative; zero waits for ever")
	}
	if err := ep.ia.checkPrivateData(options.PrivateData, SubArg5); err != nil {
		return err
	}
	if !ep.available() {
		return ep.wrongState("connect")
	}
	return ep.begin(StateActivePending, func(ctx context.Context, qp *verbs.QP) (datcm.Connection, error) {
		if options.Timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, options.Timeout)
			defer cancel()
		}
		return connect(ctx, qp)
	})
}

// available reports whether the program can start a handshake with the endpoint.
func (ep *EP) available() bool {
	return ep.configured() && (ep.state == StateUnconnected || ep.options.Datagram && ep.state == StateConnected)
}

func (ia *IA) checkPrivateData(private []byte, argument Subtype) error {
	return checkCount("the length of the private data", len(private), ia.attrs.PrivateData, argument)
}

// Disconnect ends the connection gracefully, and doesn't block. The endpoint enters [StateDisconnectPending], and takes no more
// requests. Once those that it has are done, both ends get [EventDisconnected], after the events of their flushed receives.
//
// A connection that is still being made is given up, and in [StateDisconnected] the call does nothing.
func (ep *EP) Disconnect() error { return ep.disconnect(true) }

// Abort is [EP.Disconnect], but abrupt: requests that haven't completed are flushed. It also cuts a graceful one short.
func (ep *EP) Abort() error { return ep.disconnect(false) }

func (ep *EP) disconnect(graceful bool) error {
	ia, err := enter(ep, SubHandleEP)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	s := ep.session
	switch {
	case ep.state == StateDisconnected, ep.state == StateDisconnectPending && graceful:
		return nil
	case s == nil:
		return ep.wrongState("disconnect")
	case ep.state == StateConnected && graceful:
		close(s.leaving)
	default:
		s.abort()
	}
	ep.setState(StateDisconnectPending)
	if !s.closing {
		ep.requests.mu.Lock()
		ep.requests.mode = modeDraining
		ep.requests.mu.Unlock()
	}
	return nil
}
