package dat

import (
	"context"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// A CR is a peer's request to connect. The program must accept it, reject it or hand it off, and each of those closes it. After
// an error it is still to be answered. It is safe for concurrent use.
type CR struct {
	object
	request datcm.Request
	attrs   CRAttrs
}

// CRAttrs describes a connection request. It belongs to the caller.
type CRAttrs struct {
	// ServicePoint has got it, at Qualifier.
	ServicePoint *ServicePoint
	Qualifier    uint64
	// Local and Remote are the two ends.
	Local, Remote netip.AddrPort
	// PrivateData is the peer's. From another stack, or through an adapter, it may have zeros after it.
	PrivateData []byte
	// Datagram reports whether the peer's endpoint is for datagrams, as the one that accepts must then be.
	Datagram bool
	// EP is the endpoint that the service point has reserved or made for it, if any.
	EP *EP
}

// Query describes the request.
func (cr *CR) Query() (CRAttrs, error) {
	if err := live(cr, SubHandleCR); err != nil {
		return CRAttrs{}, err
	}
	attrs := cr.attrs
	attrs.PrivateData = slices.Clone(attrs.PrivateData)
	return attrs, nil
}

// Accept connects an endpoint in [StateUnconnected] to the peer, and hands that privateData. If the request has an endpoint of its
// own, ep must be that or nil. Accept doesn't block: the endpoint enters [StateCompletionPending], and its ConnectEVD gets the outcome.
func (cr *CR) Accept(ep *EP, privateData []byte) error {
	ia, err := enter(cr, SubHandleCR)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	own := cr.attrs.EP
	if ep == nil {
		ep = own
	}
	if err := memberOf(ia, ep, SubHandleEP); err != nil {
		return err
	}
	if err := ia.checkPrivateData(privateData, SubArg3); err != nil {
		return err
	}
	switch {
	case own != nil && ep != own:
		return failure(ErrInvalidParameter, SubArg2, "the request has an endpoint of its own; pass that, or nil")
	case !ep.configured(), own == nil && !ep.available():
		return ep.wrongState("accept a request")
	case ep.options.Datagram != cr.attrs.Datagram:
		return failure(ErrInvalidParameter, SubArg2, "only one of the two endpoints is for datagrams; accept with another, or reject")
	}
	private := slices.Clone(privateData)
	err = ep.begin(StateCompletionPending, func(ctx context.Context, qp *verbs.QP) (datcm.Connection, error) {
		return cr.request.Accept(ctx, qp, private)
	})
	if err != nil {
		return err
	}
	ep.local, ep.remote = cr.attrs.Local, cr.attrs.Remote
	ia.counts.accepted++
	ia.dismiss(cr)
	return nil
}

// Reject turns the peer down, which gets privateData with an [EventPeerRejected]. An endpoint that was made for the request is closed.
func (cr *CR) Reject(privateData []byte) error {
	if err := live(cr, SubHandleCR); err != nil {
		return err
	}
	cr.ia.life.RLock()
	defer cr.ia.life.RUnlock()
	ia, err := enter(cr, SubHandleCR)
	if err != nil {
		return err
	}
	if err = ia.checkPrivateData(privateData, SubArg2); err != nil {
		ia.mu.Unlock()
		return err
	}
	ia.counts.rejected++
	err = cr.release()
	ia.mu.Unlock()
	if gone := cr.request.Reject(privateData); gone != nil {
		ia.log.Info("a rejection didn't reach its peer", "peer", cr.attrs.Remote, "error", gone)
	}
	return err
}

// Handoff passes the request to another service point of the adapter, where it arrives as a new one.
// It returns [ErrInsufficientResources] if the dispatcher there is full.
func (cr *CR) Handoff(qualifier uint64) error {
	ia, err := enter(cr, SubHandleCR)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	for m := range ia.members {
		sp, ok := m.(*ServicePoint)
		if !ok || sp.attrs.Qualifier != qualifier || sp.kind == kindSSP {
			continue
		}
		if sp.attrs.EVD.whenRoom() != nil {
			return failure(ErrInsufficientResources, SubResourceEVD, "the dispatcher of that service point is full")
		}
		if err := sp.present(cr.request); err != nil {
			return err
		}
		return cr.release()
	}
	return failure(ErrInvalidParameter, SubArg2, "the adapter has no service point with the qualifier %d", qualifier)
}

// release closes a request that isn't accepted, and lets go of its endpoint. The caller has ia.mu.
func (cr *CR) release() error {
	cr.ia.dismiss(cr)
	switch ep := cr.attrs.EP; {
	case ep == nil:
	case ep.state == StateTentativePending:
		return ep.release()
	default:
		ep.setState(StateUnconnected)
	}
	return nil
}

// abandon refuses a request that the program will never see, unless it is closed already.
func (cr *CR) abandon() error {
	cr.ia.mu.Lock()
	open := cr.open.Swap(false)
	cr.ia.mu.Unlock()
	if !open {
		return nil
	}
	return cr.destroy()
}

func (cr *CR) destroy() error {
	cr.request.Refuse()
	cr.ia.mu.Lock()
	defer cr.ia.mu.Unlock()
	return cr.release()
}
