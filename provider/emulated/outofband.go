package emulated

import (
	"fmt"

	"github.com/darter-rdma/darter/internal/wire/ib"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// Out of band the ends exchange no datagram to connect, and none to part.

func (q *qp) lane() *lane {
	lanes := q.device.port.lanes
	return lanes[q.Number()%uint32(len(lanes))]
}

func (q *qp) Address() (verbs.QPAddress, error) {
	address, err := q.lane().qp.Address()
	q.Link.Lock()
	defer q.Link.Unlock()
	address.Via, address.QPN, address.PSN = address.QPN, q.Number(), q.firstPSN
	return address, err
}

func (q *qp) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	var r *route
	var mtu int
	var err error
	if mask&verbs.AttrPeer != 0 {
		r, mtu, err = q.routeTo(attrs.Peer)
	}
	if err == nil {
		err = q.QP.Modify(attrs, mask)
	}
	q.Link.Lock()
	defer q.Link.Release()
	switch {
	case err == nil && r != nil && q.Session() != nil:
		s := q.device.port.newSession(wire.OutOfBand(q.Number(), q.firstPSN))
		s.ends.Peer, s.ends.Path = wire.OutOfBand(attrs.Peer.QPN, attrs.Peer.PSN), r
		c := q.newConn(s, mtu, q.Attrs.MaxPeerReads)
		err = q.Attach(c, nil)
		c.open()
	case r != nil:
		r.Close()
	case err == nil && mask&verbs.AttrState != 0 && attrs.State == verbs.StateReset:
		q.firstPSN = randomPSN()
	}
	return err
}

func (q *qp) routeTo(peer verbs.QPAddress) (_ *route, mtu int, _ error) {
	if peer.QPN < 2 || peer.Via == 0 || peer.Via >= verbs.MulticastQPN || peer.QPN|peer.PSN > ib.NumberMask || peer.MTU < ib.MinMTU {
		return nil, 0, fmt.Errorf("%w: Peer must be the Address of a queue pair of an emulated device, with all its fields", verbs.ErrInvalid)
	}
	own, err := q.lane().qp.Address()
	if err != nil {
		return nil, 0, err
	}
	r, err := q.lane().newRoute(peer.Path(), peer.Via)
	if err != nil {
		return nil, 0, err
	}
	if mtu = int(min(own.MTU, peer.MTU)); r.to.AH.MTU() < mtu {
		defer r.Close()
		return nil, 0, fmt.Errorf("%w: the ends have an MTU of %d, but the path takes only %d; lower that of either device", verbs.ErrLimit, mtu, r.to.AH.MTU())
	}
	return r, mtu, nil
}
