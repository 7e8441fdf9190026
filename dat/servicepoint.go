package dat

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A ServicePoint receives connection requests, each as an [EventRequest] or an [EventDatagramRequest]. While its dispatcher is full
// they are held back, not lost. It is safe for concurrent use.
type ServicePoint struct {
	object
	attrs    ServicePointAttrs // Listening is under ia.mu
	listener datcm.Listener
	stop     context.CancelFunc
	serving  sync.WaitGroup
}

// ServicePointAttrs describes a service point. It is a plain value.
type ServicePointAttrs struct {
	// IA is its adapter, and EVD gets its requests.
	IA  *IA
	EVD *EVD
	// Addr is the address of a common service point, and otherwise the adapter's.
	Addr netip.Addr
	// Qualifier is what peers connect to.
	Qualifier uint64
	// EP is the endpoint of a reserved or socket service point.
	EP *EP
	// MakesEPs is as in [PSPOptions].
	MakesEPs bool
	// Listening reports whether it can still get a request.
	Listening bool
}

// PSPOptions configures a public service point. The zero value works.
type PSPOptions struct {
	// Qualifier is what peers connect to. Zero takes one that is free.
	Qualifier uint64
	// MakesEPs has each request come with a new endpoint, in [StateUnconfiguredTentative].
	MakesEPs bool
}

// NewPSP creates a public service point, for any number of requests, which the caller must close. The dispatcher needs [StreamRequest].
func (ia *IA) NewPSP(evd *EVD, options PSPOptions) (*ServicePoint, error) {
	return ia.listen(kindPSP, ServicePointAttrs{EVD: evd, Qualifier: options.Qualifier, MakesEPs: options.MakesEPs}, nil)
}

// NewRSP creates a reserved service point, for one request and one endpoint, which the caller must close. The endpoint goes from
// [StateUnconnected] to [StateReserved], and back if the service point is closed first or the request is rejected. Later requests are refused.
func (ia *IA) NewRSP(evd *EVD, qualifier uint64, ep *EP) (*ServicePoint, error) {
	return ia.listen(kindRSP, ServicePointAttrs{EVD: evd, Qualifier: qualifier, EP: ep}, nil)
}

// NewCSP creates a common service point, which the caller must close: a public one that is named as a socket is, by one of the
// host's addresses and a port. The port is its qualifier.
func (ia *IA) NewCSP(evd *EVD, address netip.AddrPort) (*ServicePoint, error) {
	return ia.listen(kindCSP, ServicePointAttrs{EVD: evd, Addr: address.Addr().Unmap(), Qualifier: uint64(address.Port())}, nil)
}

// listen creates a service point of any kind. Without a listener it asks the connection manager for one.
func (ia *IA) listen(k kind, attrs ServicePointAttrs, listener datcm.Listener) (*ServicePoint, error) {
	if _, err := enter(ia, SubHandleIA); err != nil {
		return nil, err
	}
	defer ia.mu.Unlock()
	if err := ia.checkServicePoint(k, &attrs); err != nil {
		return nil, err
	}
	if listener == nil {
		var err error
		if listener, err = ia.manager.Listen(attrs.Addr, attrs.Qualifier); err != nil {
			return nil, listenFailure(err, k, attrs.Qualifier)
		}
	}
	if k == kindPSP && attrs.Qualifier == 0 {
		ia.counts.anyPSP++
	}
	if !attrs.Addr.IsValid() {
		attrs.Addr = ia.attrs.Addr
	}
	if attrs.EP != nil {
		attrs.EP.setState(StateReserved)
	}
	attrs.IA, attrs.Qualifier, attrs.Listening = ia, listener.Qualifier(), true
	ctx, stop := context.WithCancel(context.Background())
	sp := &ServicePoint{attrs: attrs, listener: listener, stop: stop}
	ia.admit(sp, k, &attrs.EVD.object)
	sp.serving.Go(func() { sp.serve(ctx) })
	return sp, nil
}

func (ia *IA) checkServicePoint(k kind, attrs *ServicePointAttrs) error {
	if attrs.EVD == nil {
		return invalidHandle(SubHandleEVDCR)
	}
	if err := ia.checkEVD(attrs.EVD, StreamRequest, SubHandleEVDCR); err != nil {
		return err
	}
	if k == kindCSP && !attrs.Addr.IsValid() {
		return failure(ErrInvalidAddress, SubAddressMalformed, "the address is missing; an unspecified one, such as 0.0.0.0, means all")
	}
	if k != kindRSP && k != kindSSP {
		return nil
	}
	if err := memberOf(ia, attrs.EP, SubHandleEP); err != nil {
		return err
	}
	if attrs.EP.state != StateUnconnected {
		return attrs.EP.wrongState("be reserved")
	}
	return nil
}

func listenFailure(err error, k kind, qualifier uint64) error {
	e := &Error{Reason: err.Error(), Err: err}
	switch inUse := errors.Is(err, verbs.ErrInUse); {
	case inUse && qualifier == 0:
		e.Code = ErrQualifierUnavailable
	case inUse && k == kindCSP:
		e.Code = ErrPortInUse
	case inUse:
		e.Code = ErrQualifierInUse
	case sys.IsErrno(err, syscall.EACCES):
		e.Code, e.Subtype = ErrInvalidParameter, SubArg2
	case sys.IsErrno(err, syscall.EADDRNOTAVAIL), errors.Is(err, verbs.ErrInvalid) && k == kindCSP:
		e.Code, e.Subtype = ErrInvalidAddress, SubAddressUnsupported
	default:
		return translate(err, SubResourceDevice, SubArg2)
	}
	return e
}

func (sp *ServicePoint) serve(ctx context.Context) {
	for {
		request, err := sp.listener.Next(ctx)
		if err != nil {
			if ctx.Err() == nil {
				sp.fail(err)
			}
			return
		}
		if !sp.offer(ctx, request) {
			request.Refuse()
		}
	}
}

// offer waits for room in the dispatcher, and reports whether the program got the request.
func (sp *ServicePoint) offer(ctx context.Context, request datcm.Request) bool {
	for {
		sp.ia.mu.Lock()
		room := sp.attrs.EVD.whenRoom()
		if room == nil || !sp.attrs.Listening {
			err := sp.present(request)
			sp.ia.mu.Unlock()
			if err != nil {
				sp.ia.log.Info("refused a connection request", "peer", request.Peer().Remote, "error", err)
			}
			return err == nil
		}
		sp.ia.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return false
		}
	}
}

// present hands a request to the program. The caller has ia.mu.
func (sp *ServicePoint) present(request datcm.Request) (err error) {
	if !sp.attrs.Listening || !sp.open.Load() || !sp.ia.open.Load() {
		return failure(ErrInvalidParameter, SubArg2, "the service point takes no more requests")
	}
	peer, kind := request.Peer(), EventRequest
	cr := &CR{request: request, attrs: CRAttrs{
		ServicePoint: sp, Qualifier: sp.attrs.Qualifier, Local: peer.Local, Remote: peer.Remote,
		PrivateData: peer.PrivateData, Datagram: peer.Type == verbs.Datagram, EP: sp.attrs.EP,
	}}
	if sp.attrs.MakesEPs {
		if cr.attrs.EP, err = sp.ia.newEP(EPOptions{Datagram: cr.attrs.Datagram}, StateTentativePending); err != nil {
			return err
		}
	} else if ep := sp.attrs.EP; ep != nil {
		ep.setState(StatePassivePending)
		sp.attrs.Listening = false
	}
	if cr.attrs.Datagram {
		kind = EventDatagramRequest
	}
	sp.ia.admit(cr, kindCR)
	sp.attrs.EVD.deliver(kind, nil, EventDetail{CR: cr})
	return nil
}

// fail notes that no more requests will come. An endpoint that was waiting for one is told.
func (sp *ServicePoint) fail(err error) {
	sp.ia.mu.Lock()
	defer sp.ia.mu.Unlock()
	if !sp.attrs.Listening {
		return
	}
	sp.attrs.Listening = false
	ep := sp.attrs.EP
	if ep == nil {
		sp.ia.log.Error("a service point has stopped listening", "qualifier", sp.attrs.Qualifier, "error", err)
		return
	}
	ep.stopStreams(modeFlushing)
	if ep.setState(StateDisconnected); ep.options.ConnectEVD != nil {
		ep.options.ConnectEVD.deliver(EventAcceptError, ep, EventDetail{Err: err})
	}
}

func (sp *ServicePoint) subtype() Subtype {
	switch {
	case sp != nil && sp.kind == kindRSP:
		return SubHandleRSP
	case sp != nil && sp.kind == kindCSP:
		return SubHandleCSP
	}
	return SubHandlePSP
}

// Query describes the service point.
func (sp *ServicePoint) Query() (ServicePointAttrs, error) {
	ia, err := enter(sp, sp.subtype())
	if err != nil {
		return ServicePointAttrs{}, err
	}
	defer ia.mu.Unlock()
	return sp.attrs, nil
}

// Close stops listening, and frees the qualifier. Requests that have had their event remain to be answered, and connections go on.
func (sp *ServicePoint) Close() error { return closeMember(sp, sp.subtype(), nil) }

func (sp *ServicePoint) destroy() error {
	sp.stop()
	sp.serving.Wait()
	err := sp.listener.Close()
	sp.ia.mu.Lock()
	defer sp.ia.mu.Unlock()
	if sp.attrs.Listening && sp.attrs.EP != nil {
		sp.attrs.EP.setState(StateUnconnected)
	}
	sp.ia.dismiss(sp, &sp.attrs.EVD.object)
	return translate(err, NoSubtype, NoSubtype)
}
