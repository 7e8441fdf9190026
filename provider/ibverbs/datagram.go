package ibverbs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

type ah struct {
	device     *device
	raw        *ibv.AH
	mtu        int
	membership *membership // of a group on InfiniBand, where even a sender must have joined
}

func (p *pd) NewAH(path verbs.Path) (driver.AH, error) {
	d := p.device
	home, err := d.homePort()
	if err != nil {
		return nil, err
	}
	a := &ah{device: d, mtu: min(home.mtu(), d.limits.DatagramSize)}
	var attr ibv.AHAttr
	if home.ethernet() || !addrOf(path.GID).IsMulticast() {
		attr, err = d.pathFrom(home, path)
	} else if a.membership, err = d.join(addrOf(path.GID)); err == nil {
		attr = a.membership.path
	}
	if err != nil {
		return nil, err
	}
	if a.raw, err = p.raw.NewAH(attr); err == nil {
		return a, nil
	}
	a.membership.leave()
	if unreachable(err) {
		return nil, d.errUnreachable(addrOf(path.GID), err)
	}
	return nil, d.explain("create an address handle", err)
}

func (a *ah) MTU() int { return a.mtu }

func (a *ah) Close() error {
	err := a.device.released("an address handle", a.raw.Close())
	if err == nil {
		a.membership.leave()
	}
	return err
}

// The statuses of InfiniBand's answer to a request for a datagram service.
const (
	serviceUnknown  = 1
	serviceRejected = 2
)

func (d *device) Resolve(ctx context.Context, address string, options verbs.ConnOptions) (verbs.Service, error) {
	e, err := d.dial(ctx, options.Source.Addr(), address, verbs.Datagram)
	if err != nil {
		return verbs.Service{}, err
	}
	defer e.close()
	if err := e.id.Connect(ibv.Offer{PrivateData: options.PrivateData}); err != nil {
		return verbs.Service{}, d.explainRefusal(e, err)
	}
	answer, err := e.await(ctx)
	switch {
	case err != nil:
		return verbs.Service{}, err
	case answer.Status == serviceRejected && !refused(answer):
		return verbs.Service{}, &verbs.RejectError{PrivateData: answer.PrivateData}
	case answer.Status >= serviceUnknown:
		return verbs.Service{}, errNobodyListens
	case answer.Type != ibv.CMEstablished:
		return verbs.Service{}, d.explainRefusal(e, errnoOf(answer))
	}
	path := verbs.Path{GID: answer.Path.GID, LID: answer.Path.LID}
	if d.wire == "roce" {
		path = verbs.Path{GID: e.id.RemoteAddr().Addr().As16(), UDPPort: ib.Port}
	}
	return verbs.Service{Path: path, QPN: answer.QPN, QKey: answer.QKey, PrivateData: answer.PrivateData}, nil
}

// announce answers a request for a datagram service.
func (r *request) announce(q *qp, options verbs.ConnOptions) error {
	defer r.endpoint.close()
	if key := q.Query().QKey; key != ibv.DefaultQKey {
		return fmt.Errorf("%w: rdma_cm can announce only the QKey %#x, not %#x; pass that in the private data of another",
			verbs.ErrUnsupported, ibv.DefaultQKey, key)
	}
	if err := r.endpoint.id.Accept(ibv.Offer{PrivateData: options.PrivateData, QPN: q.number}); err != nil {
		return cmp.Or(r.device.checkRoute(r.endpoint), fmt.Errorf("%w (%w)", errClientGone, err))
	}
	return nil
}
