//go:build linux

package cmid

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/darter-rdma/darter/verbs"
)

// QKey is the key of rdma_cm's datagram queue pairs and groups.
const QKey = 0x01234567

// A Membership is an identifier's place in a multicast group.
type Membership struct {
	// Context is the program's, and doesn't change.
	Context uintptr

	id       *ID
	group    verbs.GID
	sendOnly bool
	attached *verbs.QP
}

// Join reports MulticastJoin, with the way to a group. The identifier must have a device.
func (id *ID) Join(group netip.Addr, sendOnly bool, context uintptr) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	switch {
	case id.service != verbs.Datagram || !group.IsMulticast():
		return fmt.Errorf("%w: joining takes an identifier of RDMA_PS_UDP, and an IP multicast address", syscall.EINVAL)
	case id.view.Device == nil || id.state == closed:
		return id.errState("bound to an address other than the wildcard")
	case len(id.memberships) == id.view.Device.Limits().Groups:
		return fmt.Errorf("%w: the identifier is already in %d groups; leave some first", syscall.ENOMEM, len(id.memberships))
	}
	m := &Membership{Context: context, id: id, group: group.As16(), sendOnly: sendOnly}
	id.memberships = append(id.memberships, m)
	path := verbs.Path{GID: m.group, Source: id.view.Local.Addr().As16(), TrafficClass: id.view.TrafficClass}
	id.report(Event{Kind: MulticastJoin, Peer: verbs.ConnInfo{QPN: verbs.MulticastQPN}, Path: path, QKey: QKey, Membership: m})
	return nil
}

// Attach has a queue pair receive from the group for as long as the membership lasts, unless that is only for sending.
func (m *Membership) Attach(qp *verbs.QP) error {
	m.id.mu.Lock()
	defer m.id.mu.Unlock()
	if m.sendOnly || !slices.Contains(m.id.memberships, m) {
		return nil
	}
	err := qp.Attach(m.group)
	if err == nil {
		m.attached = qp
	}
	return err
}

// Leave undoes one Join, also if its event hasn't been taken.
func (id *ID) Leave(group netip.Addr) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	i := slices.IndexFunc(id.memberships, func(m *Membership) bool { return m.group == group.As16() })
	if i < 0 {
		return fmt.Errorf("%w: the identifier hasn't joined %v", syscall.EADDRNOTAVAIL, group)
	}
	return id.leave(i)
}

func (id *ID) leave(i int) error {
	m := id.memberships[i]
	id.memberships = slices.Delete(id.memberships, i, i+1)
	id.channel.withdraw(func(e *Event) bool { return e.Membership == m })
	if m.attached == nil || slices.ContainsFunc(id.memberships, func(o *Membership) bool { return o.group == m.group && o.attached == m.attached }) {
		return nil
	}
	err := m.attached.Detach(m.group)
	if errors.Is(err, verbs.ErrClosed) || errors.Is(err, verbs.ErrInvalid) {
		return nil // the program has destroyed or detached it
	}
	return err
}

func (id *ID) leaveAll() (err error) {
	for len(id.memberships) > 0 {
		err = errors.Join(err, id.leave(0))
	}
	return err
}
