package verbs

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

const datagrams = "datagrams"

const (
	// MulticastQPN is the QPN of a [Destination] that is a group.
	MulticastQPN = 1<<24 - 1
	// OwnQKey is the high bit of a queue key. A [Destination] that has it is sent the
	// [QPAttrs.QKey] of the sending queue pair instead.
	OwnQKey = 1 << 31
)

// A Destination is where a datagram goes. It is a plain value.
type Destination struct {
	// AH leads to the device or the group. It must be of the sender's domain.
	AH *AH
	// QPN is the number of the queue pair there, or [MulticastQPN].
	QPN uint32
	// QKey must be the receiver's [QPAttrs.QKey]. See also [OwnQKey].
	QKey uint32
}

// checkDatagram follows the checks that every request gets.
func (qp *QP) checkDatagram(r *SendRequest) error {
	ah, size := r.To.AH, len(r.Inline)
	if r.LocalPattern != nil {
		size = r.LocalPattern.Size()
	} else {
		for i := range r.Local {
			size += r.Local[i].Len
		}
	}
	switch {
	case r.Op > OpSendImmediate:
		return fmt.Errorf("%w: a datagram queue pair takes no %v, only sends, with immediate data or without", ErrInvalid, r.Op)
	case ah == nil || ah.pd != qp.pd:
		return fmt.Errorf("%w: a datagram needs an AH of the queue pair's domain in To", ErrInvalid)
	case ah.closed.Load():
		return ah.checkOpen()
	case r.To.QPN > MulticastQPN || ah.group != (r.To.QPN == MulticastQPN):
		return fmt.Errorf("%w: To.QPN is %#x, but must be MulticastQPN for a group, and otherwise less", ErrInvalid, r.To.QPN)
	case size > ah.mtu:
		return fmt.Errorf("%w: a datagram of %d bytes, but the MTU of its AH is %d; split it", ErrLimit, size, ah.mtu)
	}
	return nil
}

// Attach has a datagram queue pair receive a copy of what is sent to a multicast group, also by
// itself, until it is detached or closed. Attaching twice changes nothing.
func (qp *QP) Attach(group GID) error {
	return qp.changeGroups("attach", group, func(attached int) (err error) {
		if attached >= 0 {
			return nil
		}
		if limit := qp.device.limits.Groups; len(qp.groups) == limit {
			return fmt.Errorf("%w: it is already in %d groups; detach it from some first", ErrLimit, limit)
		}
		if err = qp.driver.JoinGroup(group); err == nil {
			qp.groups = append(qp.groups, group)
		}
		return err
	})
}

// Detach undoes [QP.Attach]. Datagrams that have already arrived may still be received.
func (qp *QP) Detach(group GID) error {
	return qp.changeGroups("detach", group, func(attached int) error {
		if attached < 0 {
			return fmt.Errorf("%w: it isn't attached", ErrInvalid)
		}
		qp.groups = slices.Delete(qp.groups, attached, attached+1)
		return qp.driver.LeaveGroup(group)
	})
}

// changeGroups calls change with the group's index among the queue pair's, or -1.
func (qp *QP) changeGroups(verb string, group GID, change func(attached int) error) error {
	qp.control.Lock()
	defer qp.control.Unlock()
	err := qp.checkOpen()
	switch {
	case err != nil:
	case qp.options.Type != Datagram:
		err = fmt.Errorf("%w: only a queue pair of type Datagram can be in a group", ErrInvalid)
	case !group.group():
		err = fmt.Errorf("%w: the GID of a group is an IP multicast address", ErrInvalid)
	default:
		err = change(slices.Index(qp.groups, group))
	}
	if err != nil {
		return fmt.Errorf("%s %s, group %v: %w", verb, qp.label(), netip.AddrFrom16(group).Unmap(), err)
	}
	return nil
}

// leaveGroups is for Close, which holds qp.control.
func (qp *QP) leaveGroups() (err error) {
	for _, group := range qp.groups {
		err = errors.Join(err, qp.driver.LeaveGroup(group))
	}
	qp.groups = nil
	return err
}

// A Service is the datagram queue pair that a listener has named. It belongs to the caller.
type Service struct {
	// Path leads to its device.
	Path Path
	// QPN and QKey are for a [Destination].
	QPN, QKey uint32
	// PrivateData is the listener's.
	PrivateData []byte
}

// Resolve asks the listener of type [Datagram] at address, a "host:port", for its queue pair. That
// leaves no connection. Refusals, rejections and time are as in [QP.Connect].
func (d *Device) Resolve(ctx context.Context, address string, options ConnOptions) (service Service, _ error) {
	if !d.caps.Datagrams {
		return Service{}, d.lacks(datagrams)
	}
	ctx, cancel := boundConnect(ctx)
	defer cancel()
	var call object // holds the device open
	err := d.checkPrivateData(serviceRequest, options.PrivateData)
	if err == nil {
		err = d.create(&call, kindResolution, unlimited, ctx.Err)
	}
	if err == nil {
		defer call.unlink()
		err = whileRefused(ctx, func() (err error) {
			service, err = d.driver.Resolve(ctx, address, options.settled())
			return err
		})
	}
	if err != nil {
		return Service{}, fmt.Errorf("resolve %q on %s: %w", address, d.name, withCause(ctx, err))
	}
	return service, nil
}

// announce is establish for a datagram queue pair, which the handshake leaves as it is.
func (qp *QP) announce(ctx context.Context, own message, options ConnOptions, handshake func(context.Context) error) error {
	if err := errors.Join(qp.device.checkPrivateData(own, options.PrivateData), qp.checkOpen(), ctx.Err()); err != nil {
		return err
	}
	if state := qp.Query().State; state != StateReadyToReceive && state != StateReadyToSend {
		return fmt.Errorf("%w: the queue pair is in %q, where it would drop the peer's datagrams", ErrState, state)
	}
	return handshake(ctx)
}
