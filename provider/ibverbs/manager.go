package ibverbs

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// A manager is a device's channel to rdma_cm. It lasts until the device and every endpoint have released
// it, since an endpoint that was abandoned in a blocking call can outlive the device.
type manager struct {
	device  *device
	channel *ibv.CMChannel
	reader  *reader

	mu        sync.Mutex
	endpoints map[*ibv.CMID]*endpoint
	holders   int
}

func (d *device) needManager() (*manager, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.manager != nil {
		return d.manager, nil
	}
	channel, err := ibv.NewCMChannel()
	if err != nil {
		return nil, explainNode("the connection manager", "rdma_cm", "rdma_ucm", err)
	}
	m := &manager{device: d, channel: channel, endpoints: map[*ibv.CMID]*endpoint{}, holders: 1}
	if m.reader, err = startReader(channel.FD, m.takeEvent, d.lose); err != nil {
		channel.Close()
		return nil, d.explain("watch for connections", err)
	}
	d.manager = m
	return m, nil
}

func (m *manager) release() {
	m.mu.Lock()
	m.holders--
	last := m.holders == 0
	m.mu.Unlock()
	if last {
		m.reader.stop()
		m.channel.Close()
	}
}

// takeEvent finds an event's endpoint while the event holds it, and delivers it afterwards.
func (m *manager) takeEvent() error {
	var event ibv.CMEvent
	var subject, door *endpoint
	err := m.channel.NextEvent(func(e ibv.CMEvent) {
		if event = e; e.Type == ibv.CMRequest {
			subject, door = m.adopt(e.ID), m.find(e.Listener)
		} else {
			subject = m.find(e.ID)
		}
		if subject != nil && e.Type == ibv.CMDeviceRemoval && subject.onAdapter() {
			m.device.lose(errors.New("the adapter is being removed"))
		}
	})
	switch {
	case subject == nil:
	case event.Type != ibv.CMRequest:
		subject.deliver(event)
	case door == nil || !door.listener.Load().admit(subject, event):
		go subject.refuse()
	}
	return err
}

func (m *manager) find(id *ibv.CMID) *endpoint {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.endpoints[id]
}

// An endpoint is an identifier of rdma_cm's: one end of a connection, a listener's address, or a member of
// a group. Only its owner uses id, which changes while an event for it is being taken.
type endpoint struct {
	manager  *manager
	id       *ibv.CMID
	events   chan ibv.CMEvent
	over     chan struct{} // closed when the connection has ended
	finish   func()
	owner    atomic.Pointer[qp]
	listener atomic.Pointer[listener]
}

// maxPendingEvents is more than a handshake has.
const maxPendingEvents = 4

func (m *manager) adopt(id *ibv.CMID) *endpoint {
	e := &endpoint{manager: m, id: id, events: make(chan ibv.CMEvent, maxPendingEvents), over: make(chan struct{})}
	e.finish = sync.OnceFunc(func() { close(e.over) })
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endpoints[id] = e
	m.holders++
	return e
}

func (d *device) newEndpoint(service verbs.QPType) (*endpoint, error) {
	m, err := d.needManager()
	if err != nil {
		return nil, err
	}
	id, err := m.channel.NewID(spaceOf(service))
	if err != nil {
		return nil, d.explain("create a connection's identifier", err)
	}
	e := m.adopt(id)
	if class := d.options.TrafficClass; class != nil {
		if err := id.SetTrafficClass(*class); err != nil {
			e.close()
			return nil, d.explain("set the traffic class", err)
		}
	}
	return e, nil
}

func spaceOf(service verbs.QPType) uint32 {
	if service == verbs.Datagram {
		return ibv.SpaceUDP
	}
	return ibv.SpaceTCP
}

func (e *endpoint) deliver(event ibv.CMEvent) {
	switch event.Type {
	case ibv.CMDisconnected, ibv.CMRejected, ibv.CMUnreachable, ibv.CMConnectError, ibv.CMDeviceRemoval:
		e.finish()
		if q := e.owner.Load(); q != nil {
			go q.peerLeft(e)
		}
	case ibv.CMJoinError:
		if q := e.owner.Load(); q != nil {
			q.blame(errExpelled)
		}
	}
	select {
	case e.events <- event:
	default:
	}
}

// await returns the next event that a handshake has a use for.
func (e *endpoint) await(ctx context.Context) (ibv.CMEvent, error) {
	for {
		select {
		case event := <-e.events:
			if event.Type == ibv.CMDeviceRemoval {
				return event, e.manager.device.errFatal()
			}
			if event.Type <= ibv.CMJoinError {
				return event, nil
			}
		case <-e.manager.device.lost:
			return ibv.CMEvent{}, e.manager.device.errFatal()
		case <-ctx.Done():
			return ibv.CMEvent{}, ctx.Err()
		}
	}
}

// adapter returns the name of the one that the endpoint is bound to, if any.
func (e *endpoint) adapter() string {
	if e.id.Context == nil {
		return ""
	}
	return e.id.Context.Device.Name()
}

func (e *endpoint) onAdapter() bool { return e.adapter() == e.manager.device.name }

// disconnect ends the connection, or answers the peer's wish to. It fails only if that is done already.
func (e *endpoint) disconnect() { _ = e.id.Disconnect() }

// refusal is the private data that tells the provider's rejection of a request from a program's.
const refusal = "\x00darter: refused"

func refused(answer ibv.CMEvent) bool { return bytes.HasPrefix(answer.PrivateData, []byte(refusal)) }

// refuse closes the endpoint of a request that no program has seen.
func (e *endpoint) refuse() {
	_ = e.id.Reject([]byte(refusal))
	e.close()
}

func (e *endpoint) close() {
	m := e.manager
	m.mu.Lock()
	delete(m.endpoints, e.id)
	m.mu.Unlock()
	e.finish()
	_ = e.id.Close()
	m.release()
}
