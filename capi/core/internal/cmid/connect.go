//go:build linux

package cmid

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/darter-rdma/darter/verbs"
)

// A QP is a queue pair of the program's.
type QP interface {
	Verbs() *verbs.QP
	// Manage readies it for a connection by address. It calls ended when it has left that, from another goroutine.
	Manage(ended func()) error
}

// An Offer is one end's part in a connection. Calls don't keep its private data.
type Offer struct {
	// QP may be nil only to look a datagram service up.
	QP          QP
	PrivateData []byte
	// Either limit may be [MostReads].
	MaxReads, MaxPeerReads int
}

// MostReads stands for the device's limit, or for what a request suggests.
const MostReads = 0xff

// ErrNoQP means that an offer has no queue pair that can be connected.
var ErrNoQP = fmt.Errorf("%w: the queue pair is missing, of the wrong type, or in use", syscall.EINVAL)

// InfiniBand's reasons in a REJ, and statuses in a SIDR_REP.
const (
	noSuchListener     = 8
	rejectedByListener = 28
	noSuchService      = 1
	rejectedByService  = 2
)

// The private data that rdma_cm leaves of InfiniBand's requests. A device that says that it takes more has no such messages.
const requestRoom, inquiryRoom = 56, 180

// adopt takes the queue pair of an offer, and sets its limits.
func (id *ID) adopt(offer Offer) error {
	if offer.QP == nil || offer.QP.Verbs().Options().Type != id.service {
		return ErrNoQP
	}
	qp := offer.QP.Verbs()
	if id.service == verbs.Datagram {
		id.qp = qp
		return nil
	}
	limits := verbs.QPAttrs{MaxReads: offer.MaxReads, MaxPeerReads: offer.MaxPeerReads}
	if offer.MaxReads == MostReads {
		limits.MaxReads = id.view.MaxReads
	}
	if offer.MaxPeerReads == MostReads {
		limits.MaxPeerReads = id.view.MaxPeerReads
	}
	if qp.Query().State > verbs.StateInit {
		return ErrNoQP
	}
	if err := offer.QP.Manage(func() { id.noteLoss(qp) }); err != nil {
		return fmt.Errorf("%w: %w", ErrNoQP, err)
	}
	if err := qp.Modify(limits, verbs.AttrMaxReads|verbs.AttrMaxPeerReads); err != nil {
		return err
	}
	id.qp, id.lost, id.view.MaxReads, id.view.MaxPeerReads = qp, false, limits.MaxReads, limits.MaxPeerReads
	return nil
}

// Connect starts to connect, or to look a datagram service up. The first reports ConnectResponse and the second
// Established, unless they report Rejected, Unreachable or ConnectError.
func (id *ID) Connect(offer Offer) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state != routeResolved {
		return id.errState("fresh from rdma_resolve_route")
	}
	device := id.view.Device
	room, handshake := max(device.Limits().PrivateData, inquiryRoom), id.lookUp
	if id.service == verbs.Reliable {
		room, handshake = max(device.Limits().PrivateData, requestRoom), id.dial
	}
	if len(offer.PrivateData) > room {
		return fmt.Errorf("%w: %d bytes of private data, but %s takes %d", syscall.EINVAL, len(offer.PrivateData), device.Transport(), room)
	}
	if id.service == verbs.Reliable {
		id.view.MaxReads, id.view.MaxPeerReads = device.Limits().Reads, device.Limits().Reads
		if err := id.adopt(offer); err != nil {
			return err
		}
	}
	if device.Capabilities().Sockets {
		id.port.release() // for the connection's own
	}
	go handshake(id.beginHandshake(), id.view, verbs.ConnOptions{PrivateData: slices.Clone(offer.PrivateData), Source: id.view.Local})
	return nil
}

func (id *ID) dial(ctx context.Context, view View, options verbs.ConnOptions) {
	var info verbs.ConnInfo
	err := onceFree(func() (err error) {
		info, err = id.qp.Connect(ctx, view.Remote.String(), options)
		return err
	})
	id.mu.Lock()
	defer id.mu.Unlock()
	if err != nil {
		id.failHandshake(ctx, err)
		return
	}
	id.view.PeerQPN, id.owesEstablish = info.QPN, true
	id.establish(Event{Kind: ConnectResponse, Peer: info})
}

func (id *ID) lookUp(ctx context.Context, view View, options verbs.ConnOptions) {
	service, err := view.Device.Resolve(ctx, view.Remote.String(), options)
	id.mu.Lock()
	defer id.mu.Unlock()
	if err != nil {
		id.failHandshake(ctx, err)
		return
	}
	service.Path.TrafficClass = view.TrafficClass
	id.endHandshake(finished)
	id.report(Event{Kind: Established, Peer: verbs.ConnInfo{PrivateData: service.PrivateData, QPN: service.QPN}, Path: service.Path, QKey: service.QKey})
}

func (id *ID) beginHandshake() (ctx context.Context) {
	ctx, id.abandon = context.WithCancel(context.Background())
	id.state = connecting
	return ctx
}

func (id *ID) endHandshake(next state) {
	id.abandon()
	id.state = next
	id.changed.Broadcast()
}

// abandonHandshake returns once none is under way. One may yet succeed.
func (id *ID) abandonHandshake() {
	for id.state == connecting {
		id.abandon()
		id.changed.Wait()
	}
}

func (id *ID) failHandshake(ctx context.Context, err error) {
	abandoned := ctx.Err() != nil
	if id.lost {
		id.stopQP()
	}
	switch id.endHandshake(finished); {
	case errors.Is(err, verbs.ErrClosed):
	case !abandoned:
		id.reportFailure(id.eventFor(err), id.view.Remote, err)
	case id.lost:
		id.report(Event{Kind: ConnectError, Status: -int(syscall.ECONNABORTED)})
	}
}

// stopQP does what the program can't in the middle of a handshake.
func (id *ID) stopQP() {
	_ = id.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState) // unless it is closed
}

// eventFor returns what an adapter of the device's kind reports for a request that has failed.
func (id *ID) eventFor(err error) (event Event) {
	rejection, rejected := errors.AsType[*verbs.RejectError](err)
	if rejected {
		event.Peer.PrivateData = rejection.PrivateData
	}
	refused, datagram := errors.Is(err, verbs.ErrRefused), id.service == verbs.Datagram
	switch errno := ErrnoOf(err); {
	case datagram && rejected:
		event.Kind, event.Status = Unreachable, rejectedByService
	case datagram && refused:
		event.Kind, event.Status = Unreachable, noSuchService
	case (rejected || refused) && id.view.Device.Wire() == "iwarp":
		event.Kind, event.Status = Rejected, -int(syscall.ECONNREFUSED)
	case rejected:
		event.Kind, event.Status = Rejected, rejectedByListener
	case refused:
		event.Kind, event.Status = Rejected, noSuchListener
	case datagram, errno == syscall.ETIMEDOUT, errno == syscall.EHOSTUNREACH, errno == syscall.ENETUNREACH:
		event.Kind, event.Status = Unreachable, -int(errno)
	default:
		event.Kind, event.Status = ConnectError, -int(errno)
	}
	return event
}

// establish ends a handshake that has made a connection.
func (id *ID) establish(event Event) {
	id.view.MaxReads = id.qp.Query().MaxReads
	id.endHandshake(connected)
	if id.report(event); id.lost {
		id.finishConnection()
	}
}

// Establish answers ConnectResponse. The listener hasn't waited for that.
func (id *ID) Establish() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if !id.owesEstablish {
		return id.errState("one that has just had RDMA_CM_EVENT_CONNECT_RESPONSE")
	}
	id.owesEstablish = false
	return nil
}

// Notify is for a program that has seen data before Established. That event never waits for the peer, so the result is always an error.
func (id *ID) Notify() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state != connected {
		return id.errState(stateNames[connected])
	}
	return syscall.EISCONN
}
