package datcm

import (
	"errors"

	wire "github.com/darter-rdma/darter/internal/wire/datcm"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// portDepth is how many datagrams can be on their way out, and how many can wait to be read. More are lost.
	portDepth = 512
	// leastMTU is what every path takes.
	leastMTU = 256
	// maxIdleHandles is how many address handles are kept for later.
	maxIdleHandles = 64
)

var errPortFull = errors.New("too many datagrams are on their way out")

// A port is a manager's datagram queue pair. It is not safe for concurrent use, but for its completion queue.
type port struct {
	*kit
	free    []int     // slots for sends
	using   []*handle // by slot
	handles map[verbs.Path]*handle
	idle    int // handles that no send uses
}

type handle struct {
	ah    *verbs.AH
	sends int
}

func newPort(device *verbs.Device) (*port, error) {
	depth := min(portDepth, device.Limits().QueueDepth)
	k, err := newKit(device, kitOptions{datagram: true, sends: depth, receives: depth, slotSize: verbs.GRHSize + leastMTU})
	if err != nil {
		return nil, err
	}
	for _, state := range []verbs.State{verbs.StateReadyToReceive, verbs.StateReadyToSend} {
		if err := k.qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState); err != nil {
			return nil, errors.Join(err, k.close())
		}
	}
	p := &port{kit: k, free: make([]int, depth), using: make([]*handle, depth), handles: make(map[verbs.Path]*handle)}
	for slot := range p.free {
		p.free[slot] = slot
	}
	return p, nil
}

// busy reports whether datagrams have yet to leave.
func (p *port) busy() bool { return len(p.free) < p.sends }

func (p *port) send(to route, m wire.Message) error {
	if len(p.free) == 0 {
		return errPortFull
	}
	h := p.handles[to.path]
	switch {
	case h == nil:
		ah, err := p.pd.NewAH(to.path)
		if err != nil {
			return err
		}
		h = &handle{ah: ah}
		p.handles[to.path] = h
	case h.sends == 0:
		p.idle--
	}
	slot := p.free[len(p.free)-1]
	p.free, p.using[slot] = p.free[:len(p.free)-1], h
	h.sends++
	if err := p.post(slot, m, verbs.Destination{AH: h.ah, QPN: to.qpn, QKey: to.qkey}); err != nil {
		return errors.Join(err, p.sent(slot))
	}
	return nil
}

// sent frees a slot.
func (p *port) sent(slot int) (err error) {
	h := p.using[slot]
	p.free, p.using[slot] = append(p.free, slot), nil
	if h.sends--; h.sends > 0 {
		return nil
	}
	if p.idle++; p.idle > maxIdleHandles {
		for path, h := range p.handles {
			if h.sends == 0 {
				delete(p.handles, path)
				err = errors.Join(err, h.ah.Close())
			}
		}
		p.idle = 0
	}
	return err
}

// complete deals with a completion. If that brings a message, take gets it, and must keep none of its bytes.
func (p *port) complete(c verbs.Completion, take func(route, wire.Message)) error {
	switch slot := int(c.ID); {
	case slot < p.sends:
		return p.sent(slot)
	case c.Status == verbs.StatusFlushed:
		return p.qp.Err()
	case c.Status != verbs.StatusSuccess || c.Len < verbs.GRHSize:
		return errors.Join(wire.ErrMalformed, p.expect(slot))
	}
	datagram := p.received(c)
	path, badHeader := verbs.ReturnPath(c, datagram)
	m, err := wire.Parse(datagram[verbs.GRHSize:])
	if badHeader == nil && err == nil {
		take(route{path, c.SourceQPN, verbs.OwnQKey}, m)
	}
	return errors.Join(badHeader, err, p.expect(int(c.ID)))
}

func (p *port) close() error {
	err := p.qp.Close() // which ends the sends that use the handles
	for _, h := range p.handles {
		err = errors.Join(err, h.ah.Close())
	}
	return errors.Join(err, p.kit.close())
}
