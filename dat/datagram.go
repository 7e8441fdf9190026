package dat

import (
	"errors"
	"net/netip"

	"github.com/darter-rdma/darter/internal/datcm"
	"github.com/darter-rdma/darter/verbs"
)

// An AH is an address handle: the way to a peer's datagram endpoint, for any of this end's in the same zone. It comes with an
// [EventDatagramEstablished], and is closed with that endpoint at the latest. It is safe for concurrent use.
type AH struct {
	object
	ah    *verbs.AH
	attrs AHAttrs
	pz    *PZ
}

// AHAttrs describes an address handle. It is a plain value.
type AHAttrs struct {
	// EP is this end's endpoint, which made the exchange.
	EP *EP
	// Passive reports whether it did so by accepting a request.
	Passive bool
	// Remote is the peer's address, and QPN the number of its queue pair.
	Remote netip.AddrPort
	QPN    uint32
	// MTU is the bytes in the longest datagram that the path takes.
	MTU int
}

// Query describes the handle.
func (ah *AH) Query() (AHAttrs, error) {
	if err := live(ah, SubHandle1); err != nil {
		return AHAttrs{}, err
	}
	return ah.attrs, nil
}

// Close releases the handle. The sends that use it must have completed.
func (ah *AH) Close() error {
	ia, err := enter(ah, SubHandle1)
	if err != nil {
		return err
	}
	defer ia.mu.Unlock()
	return ah.release()
}

// destroy has nothing left to do, since a handle goes with its endpoint.
func (ah *AH) destroy() error { return nil }

// release needs ia.mu.
func (ah *AH) release() error {
	delete(ah.attrs.EP.peers, ah)
	ah.ia.dismiss(ah, &ah.pz.object)
	return translate(ah.ah.Close(), NoSubtype, NoSubtype)
}

// PostSendTo sends one datagram, which may be lost, from a datagram endpoint. One that is longer than [AHAttrs.MTU] gets [ErrLength].
func (ep *EP) PostSendTo(cookie uint64, flags Flags, to *AH, local ...verbs.Piece) error {
	if err := live(ep, SubHandleEP); err != nil {
		return err
	}
	if err := live(to, SubHandle4); err != nil {
		return err
	}
	s := &ep.requests
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.datagrams:
		return failure(ErrInvalidHandle, SubHandleEP, "the endpoint isn't for datagrams; use PostSend")
	case s.pz != to.pz:
		return failure(ErrProtectionViolation, NoSubtype, "the address handle is of another zone than the endpoint")
	}
	r := &s.send[0]
	r.Op, r.To = verbs.OpSend, verbs.Destination{AH: to.ah, QPN: to.attrs.QPN, QKey: verbs.OwnQKey}
	return s.post(slot{cookie: cookie, op: OpSendDatagram, flags: flags}, local)
}

// serveDatagrams is the goroutine of a session that has no connection.
func (s *session) serveDatagrams() {
	s.await(nil)
	err, ia := s.fault(), s.ep.ia
	ia.mu.Lock()
	s.ep.setState(StateDisconnectPending) // no more exchanges begin
	s.abort()
	if err != nil {
		ia.report(EventEPBroken, s.ep, EventDetail{Err: err})
	}
	ia.mu.Unlock()
	s.exchanges.Wait()
	s.end(s.ending(err))
}

// exchange swaps addresses with one peer, and reports the outcome.
func (s *session) exchange(shake handshake, passive bool) {
	ep, ia := s.ep, s.ep.ia
	var peer datcm.Peer
	var path *verbs.AH
	conn, err := shake(s.ctx, s.qp)
	if err == nil {
		peer = conn.Peer()
		path, err = ep.options.PZ.pd.NewAH(peer.Path)
	}
	ia.mu.Lock()
	defer ia.mu.Unlock()
	kind, detail := EventDatagramError, EventDetail{Err: err}
	if rejection, ok := errors.AsType[*verbs.RejectError](err); ok {
		kind, detail.PrivateData = EventDatagramRejected, rejection.PrivateData
	} else if err == nil {
		ah := &AH{ah: path, pz: ep.options.PZ, attrs: AHAttrs{EP: ep, Passive: passive, Remote: peer.Remote, QPN: peer.QPN, MTU: path.MTU()}}
		ia.admit(ah, kindAH, &ah.pz.object)
		if ep.peers == nil {
			ep.peers = map[*AH]struct{}{}
		}
		ep.peers[ah] = struct{}{}
		kind, detail.AH, detail.PrivateData = EventDatagramEstablished, ah, peer.PrivateData
	}
	if ep.open.Load() && ia.open.Load() {
		ep.options.ConnectEVD.deliver(kind, ep, detail)
	}
}
