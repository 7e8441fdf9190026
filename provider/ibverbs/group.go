package ibverbs

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/verbs"
)

// A membership has the switches bring a group's datagrams to the port.
type membership struct {
	endpoint *endpoint
	group    netip.Addr
	path     ibv.AHAttr
}

var errExpelled = &verbs.QPError{
	Status: verbs.StatusLocalOperation,
	Reason: "the subnet manager has forgotten a multicast group's member, as it does when it restarts; reset the queue pair, detach it and attach it again",
}

func (d *device) join(group netip.Addr) (*membership, error) {
	source, found := d.ownAddr(group)
	if !found {
		return nil, d.errNoAddress()
	}
	e, err := d.newEndpoint(verbs.Datagram)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), lookupTimeout, verbs.ErrTimeout)
	defer cancel()
	if err = e.id.Bind(netip.AddrPortFrom(source, 0)); err == nil {
		err = e.id.Join(group)
	}
	var event ibv.CMEvent
	if err == nil {
		if event, err = e.await(ctx); err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if err == nil && event.Type != ibv.CMJoined {
			err = errnoOf(event)
		}
	}
	if err != nil {
		e.close()
		return nil, fmt.Errorf("join %v from %v on %s: %w", group, source, d.name, err)
	}
	return &membership{endpoint: e, group: group, path: event.Path}, nil
}

// leave does nothing for nil.
func (m *membership) leave() {
	if m != nil {
		_ = m.endpoint.id.Leave(m.group) // Closing would leave too, but not free the library's record.
		m.endpoint.close()
	}
}

func (q *qp) JoinGroup(group verbs.GID) error {
	m, err := q.device.join(addrOf(group))
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.raw == nil {
		err = q.device.errFatal()
	} else if err = q.raw.Attach(m.path.GID, m.path.LID); err != nil {
		err = q.device.explain("attach a queue pair to a group", err)
	}
	if err != nil {
		m.leave()
		return err
	}
	if q.groups == nil {
		q.groups = map[verbs.GID]*membership{}
	}
	q.groups[group] = m
	m.endpoint.owner.Store(q)
	return nil
}

func (q *qp) LeaveGroup(group verbs.GID) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	m := q.groups[group]
	delete(q.groups, group)
	m.endpoint.owner.Store(nil)
	defer m.leave()
	return q.device.released("an attachment to a group", q.raw.Detach(m.path.GID, m.path.LID))
}
