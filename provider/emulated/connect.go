package emulated

import (
	"context"
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/internal/driver"
	wire "github.com/darter-rdma/darter/internal/wire/mux"
	"github.com/darter-rdma/darter/verbs"
)

// This file is the client's side of connecting by address. It resolves the listener as a datagram service,
// which invites it, and then takes the invitation up by datagrams.

func (q *qp) terms(mtu int, options verbs.ConnOptions) wire.Terms {
	attrs := q.Query()
	return wire.Terms{MTU: mtu, MaxReads: uint8(attrs.MaxReads), MaxPeerReads: uint8(attrs.MaxPeerReads), Private: options.PrivateData}
}

func infoOf(t wire.Terms) verbs.ConnInfo {
	return verbs.ConnInfo{PrivateData: t.Private, MaxReads: int(t.MaxReads), MaxPeerReads: int(t.MaxPeerReads)}
}

func (q *qp) Connect(ctx context.Context, address string, options verbs.ConnOptions) (verbs.ConnInfo, error) {
	p := q.device.port
	// This is one attempt, and the handle would make several.
	service, err := driver.Unwrap(q.device.over).Resolve(ctx, address, verbs.ConnOptions{PrivateData: []byte(wire.Inquiry), Source: options.Source})
	if _, rejected := errors.AsType[*verbs.RejectError](err); err != nil && !rejected {
		return verbs.ConnInfo{}, err
	}
	invitation, err := wire.ParseInvitation(service.PrivateData)
	if err != nil {
		return verbs.ConnInfo{}, fmt.Errorf("%w; check the address", wire.ErrVersion)
	}
	r, err := p.nextLane().newRoute(service.Path, service.QPN)
	if err != nil {
		return verbs.ConnInfo{}, err
	}
	s := p.newSession(randomID())
	s.ends.Peer, s.ends.Path = invitation.ID, r
	own := q.terms(r.to.AH.MTU(), options)
	peer, err := s.ask(ctx, own)
	if err == nil {
		err = q.establish(q.newConn(s, peer.MTU, int(own.MaxPeerReads)), int(peer.MaxPeerReads), wire.Pong, nil)
	}
	if err != nil {
		s.close()
		return verbs.ConnInfo{}, err
	}
	info := infoOf(peer)
	info.LocalAddr, info.RemoteAddr = invitation.Client, invitation.Listener
	return info, nil
}

// ask returns the terms of the listener's acceptance.
func (s *session) ask(ctx context.Context, own wire.Terms) (wire.Terms, error) {
	request := own.Append(nil)
	tell(&s.ends, wire.Request, request)
	n, err := s.repeat(ctx, wire.Request, request, func(n *notice) bool { return n.Kind != wire.Ping })
	if failure := s.port.failure.Load(); failure != nil {
		return wire.Terms{}, failure
	} else if err != nil {
		return wire.Terms{}, fmt.Errorf("%w: the listener has neither accepted nor rejected; its program may be busy, or its datagrams not pass", err)
	}
	switch peer, err := wire.ParseTerms(n.payload); {
	case n.Kind != wire.Accept && n.Kind != wire.Reject:
		return peer, fmt.Errorf("%w: the listener hung up before the connection was made", verbs.ErrRefused)
	case err != nil || n.Kind == wire.Accept && peer.MTU > own.MTU:
		return peer, errors.New("the listener's answer is malformed")
	case n.Kind == wire.Reject:
		return peer, &verbs.RejectError{PrivateData: peer.Private}
	default:
		return peer, nil
	}
}
