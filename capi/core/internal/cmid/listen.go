//go:build linux

package cmid

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/darter-rdma/darter/verbs"
)

// MaxBacklog is the most requests that wait in a listener's channel. Further clients are held back, not lost.
const MaxBacklog = 1024

// Listen has the identifier report ConnectRequest. An unbound one first binds to a free port of IPv4's wildcard.
// A backlog that is out of range stands for [MaxBacklog].
func (id *ID) Listen(backlog int) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state == idle {
		if err := id.bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0)); err != nil {
			return err
		}
	}
	if id.state != bound {
		return id.errState(stateNames[bound])
	}
	if id.port.listeners == nil {
		if err := id.startListening(id.port); err != nil {
			return err
		}
	}
	if backlog <= 0 || backlog > MaxBacklog {
		backlog = MaxBacklog
	}
	id.state, id.room = listening, backlog
	return nil
}

func (id *ID) startListening(p *port) error {
	// Shared memory has a port space of its own, so its listener leaves the socket's place free.
	if slices.ContainsFunc(p.devices, func(d *verbs.Device) bool { return d.Wire() != "shm" }) {
		p.release()
	}
	for _, device := range p.devices {
		var listener *verbs.Listener
		err := onceFree(func() (err error) {
			listener, err = device.Listen(p.addr.String(), verbs.ListenOptions{Type: id.service})
			return err
		})
		if err != nil {
			if err = errors.Join(err, p.stopListening()); p.socket < 0 {
				_ = p.hold(id.sharing.reuse) // unless the place has been taken, which err then says
			}
			return err
		}
		p.listeners = append(p.listeners, listener)
	}
	for i, listener := range p.listeners {
		go id.serve(p, p.devices[i], listener)
	}
	return nil
}

func (p *port) stopListening() (err error) {
	for _, listener := range p.listeners {
		err = errors.Join(err, listener.Close())
	}
	p.listeners = nil
	return err
}

// serve passes requests on until the listener is closed.
func (m *Manager) serve(p *port, device *verbs.Device, listener *verbs.Listener) {
	for {
		request, err := listener.Next(context.Background())
		if err != nil {
			return
		}
		if !m.admit(p, device, request) {
			_ = request.Reject(nil) // if that fails, the client has gone
		}
	}
}

// admit waits for room in a listener's channel, and reports whether there is a listener.
func (m *Manager) admit(p *port, device *verbs.Device, request *verbs.ConnRequest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	info := request.Info()
	i := slices.IndexFunc(p.holders, func(id *ID) bool { return id.state == listening && id.covers(info.LocalAddr.Addr()) })
	if i < 0 {
		return false
	}
	listener := p.holders[i]
	for listener.state == listening && listener.room == 0 {
		m.changed.Wait()
	}
	if listener.state != listening {
		return false
	}
	id := &ID{Manager: m, service: listener.service, state: requested, request: request, view: listener.view}
	id.view.Device, id.view.Local, id.view.Remote, id.view.Routed = device, info.LocalAddr, info.RemoteAddr, true
	most := device.Limits().Reads
	id.view.PeerQPN, id.view.MaxReads, id.view.MaxPeerReads = info.QPN, min(info.MaxPeerReads, most), min(info.MaxReads, most)
	listener.room--
	listener.channel.push(Event{Kind: ConnectRequest, ID: id, Listener: listener, Peer: info})
	return true
}

// Accept grants a request. A connection is ready when it returns, and Established or ConnectError has been reported.
// Naming a datagram queue pair has no event. After an error the request remains to be answered.
func (id *ID) Accept(offer Offer) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state != requested {
		return id.errState(stateNames[requested])
	}
	if err := id.adopt(offer); err != nil {
		return err
	}
	ctx, qp := id.beginHandshake(), id.qp
	id.accepting++
	defer id.endAccept()
	id.mu.Unlock()
	err := id.request.Accept(ctx, qp, verbs.ConnOptions{PrivateData: offer.PrivateData})
	id.mu.Lock()
	switch {
	case errors.Is(err, verbs.ErrLimit), errors.Is(err, verbs.ErrInvalid), errors.Is(err, verbs.ErrState):
		id.endHandshake(requested)
		return err
	case err != nil:
		_ = id.request.Reject(nil) // in case the acceptance never began
		if id.lost {
			id.stopQP()
		}
		if id.endHandshake(finished); id.service == verbs.Datagram {
			return err
		}
		id.reportFailure(Event{Kind: ConnectError, Status: -int(ErrnoOf(err))}, id.view.Remote, err)
	case id.service == verbs.Datagram:
		id.endHandshake(finished)
	default:
		id.establish(Event{Kind: Established})
	}
	return nil
}

// Reject turns a request down.
func (id *ID) Reject(privateData []byte) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.state == connected && id.owesEstablish { // the client's rejection of an acceptance
		id.owesEstablish = false
		id.hangUp()
		return nil
	}
	if id.state != requested {
		return id.errState(stateNames[requested])
	}
	err := id.request.Reject(privateData)
	if !errors.Is(err, verbs.ErrLimit) {
		id.state = finished
	}
	return err
}
