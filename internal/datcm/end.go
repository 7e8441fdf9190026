package datcm

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// An end is a queue pair that is being connected out of band.
type end struct {
	qp       *verbs.QP
	datagram bool
	address  verbs.QPAddress // as the peer is told
	source   verbs.GID       // set if that has another GID than the queue pair's own
}

func (b *base) newEnd(qp *verbs.QP, peer Peer) (*end, error) {
	address, err := qp.Address()
	if err != nil {
		return nil, err
	}
	e := &end{qp: qp, datagram: qp.Options().Type == verbs.Datagram, address: address}
	// A queue pair's own GID may have no route to the peer. The address that the exchange goes by has.
	if mtu, ok := b.mtuBetween(peer.Local.Addr(), peer.Remote.Addr()); ok {
		e.source = peer.Local.Addr().As16()
		e.address.GID, e.address.MTU = e.source, min(address.MTU, uint16(mtu))
	}
	return e, nil
}

// mtuBetween reports whether the device can send from one IP address to another, and how much at once.
func (b *base) mtuBetween(local, remote netip.Addr) (mtu int, ok bool) {
	if b.device.Wire() != "roce" || local.IsLinkLocalUnicast() { // a GID has no zone
		return 0, false
	}
	pd, err := b.device.NewPD()
	if err != nil {
		return 0, false
	}
	ah, err := pd.NewAH(verbs.Path{GID: remote.As16(), Source: local.As16()})
	if err == nil {
		mtu, err = ah.MTU(), ah.Close()
	}
	return mtu, errors.Join(err, pd.Close()) == nil
}

func (e *end) describe(kind wire.Kind, privateData []byte) wire.Message {
	return wire.Message{
		Kind: kind, Address: encodeAddress(e.address), Datagram: e.datagram,
		MaxPeerReads: uint16(e.qp.Query().MaxPeerReads), Private: privateData,
	}
}

// join makes the queue pair ready to send to the one that m describes.
func (e *end) join(m wire.Message) error {
	if e.datagram {
		return nil
	}
	attrs := verbs.QPAttrs{
		State: verbs.StateReadyToReceive, Peer: decodeAddress(m.Address), Source: e.source,
		MaxReads: min(e.qp.Query().MaxReads, int(m.MaxPeerReads)),
	}
	attrs.Peer.MTU = min(cmp.Or(attrs.Peer.MTU, e.address.MTU), e.address.MTU)
	err := e.qp.Modify(attrs, verbs.AttrState|verbs.AttrPeer|verbs.AttrMaxReads)
	if err == nil {
		err = e.qp.Modify(verbs.QPAttrs{State: verbs.StateReadyToSend}, verbs.AttrState)
	}
	if err != nil {
		return fmt.Errorf("connect to the peer's queue pair: %w", unreachable(err))
	}
	return nil
}

// abandon follows a failure in or after join, so that nothing is left half connected.
func (e *end) abandon() error {
	if e.datagram || e.qp.Query().State == verbs.StateInit {
		return nil
	}
	return e.qp.Modify(verbs.QPAttrs{State: verbs.StateError}, verbs.AttrState)
}

func encodeAddress(a verbs.QPAddress) wire.Address {
	return wire.Address{GID: a.GID, QPN: a.QPN, PSN: a.PSN, MTU: a.MTU, LID: a.LID, UDPPort: a.UDPPort, Via: a.Via}
}

func decodeAddress(a wire.Address) verbs.QPAddress {
	return verbs.QPAddress{GID: a.GID, QPN: a.QPN, PSN: a.PSN, MTU: a.MTU, LID: a.LID, UDPPort: a.UDPPort, Via: a.Via}
}
