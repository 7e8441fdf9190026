package ibverbs

import (
	"fmt"
	"math/bits"
	"time"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// retries is the most that is finite on every adapter: to rxe, 7 means for ever.
	retries = 6
	// rnrRetries means for ever. The watchdog keeps ReceiverTimeout.
	rnrRetries = 7
	// rnrTimer has a peer try again after 0.64 ms. With rdma_cm's own it would be 655 ms.
	rnrTimer = 12
	// An adapter waits 4.096 µs << n for an acknowledgement: from 1 ms to 1.07 s. A longer wait would be
	// paid whenever the last packet of a message is lost.
	minAckTimeout, maxAckTimeout = 8, 18
)

// ackTimeout returns the exponent with which all tries fit into timeout.
func ackTimeout(timeout time.Duration) uint8 {
	if timeout == 0 {
		return maxAckTimeout
	}
	return uint8(min(max(bits.Len64(uint64(timeout/(retries+1)/4096))-1, minAckTimeout), maxAckTimeout))
}

func (q *qp) Query() verbs.QPAttrs {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.heed()
	return q.attrs
}

func (q *qp) Address() (verbs.QPAddress, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return verbs.QPAddress{}, verbs.ErrClosed
	}
	home, err := q.device.homePort()
	if err != nil {
		return verbs.QPAddress{}, err
	}
	if q.raw == nil {
		return verbs.QPAddress{}, q.device.errFatal()
	}
	address := verbs.QPAddress{GID: home.gids[0].GID, QPN: q.raw.Number, PSN: q.firstPSN, MTU: uint16(home.mtu())}
	if home.ethernet() {
		address.UDPPort = ib.Port
	} else {
		address.LID = home.attr.LID
	}
	return address, nil
}

func (q *qp) Modify(attrs verbs.QPAttrs, mask verbs.AttrMask) error {
	q.handshake <- struct{}{}
	defer func() { <-q.handshake }()
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return verbs.ErrClosed
	}
	q.heed()
	from, next := q.attrs.State, merge(q.attrs, attrs, mask)
	var err error
	switch {
	case next.State == verbs.StateReset && mask&verbs.AttrState != 0:
		q.reset()
		next = merge(q.attrs, attrs, mask)
	case next.State == verbs.StateError:
		q.end(endedHere)
	case from == verbs.StateError:
		err = fmt.Errorf("%w: the queue pair has failed: %w", verbs.ErrState, q.err)
	case next.State != verbs.StateReset:
		err = q.advance(next)
	}
	if err != nil {
		return err
	}
	q.attrs = next
	q.enterState()
	return nil
}

func merge(into, from verbs.QPAttrs, mask verbs.AttrMask) verbs.QPAttrs {
	copyIf(mask&verbs.AttrState, &into.State, from.State)
	copyIf(mask&verbs.AttrPeer, &into.Peer, from.Peer)
	copyIf(mask&verbs.AttrPeer, &into.Source, from.Source)
	copyIf(mask&verbs.AttrAccess, &into.Access, from.Access)
	copyIf(mask&verbs.AttrMaxReads, &into.MaxReads, from.MaxReads)
	copyIf(mask&verbs.AttrMaxPeerReads, &into.MaxPeerReads, from.MaxPeerReads)
	copyIf(mask&verbs.AttrTimeout, &into.Timeout, from.Timeout)
	copyIf(mask&verbs.AttrReceiverTimeout, &into.ReceiverTimeout, from.ReceiverTimeout)
	copyIf(mask&verbs.AttrQKey, &into.QKey, from.QKey)
	return into
}

func copyIf[T any](selected verbs.AttrMask, to *T, from T) {
	if selected != 0 {
		*to = from
	}
}

// enterState makes the rest of the queue pair fit its attributes.
func (q *qp) enterState() {
	q.sending = q.attrs.State == verbs.StateReadyToSend && q.foreseen.Load() == nil
	if q.attrs.State != verbs.StateInit {
		q.early = nil
	}
	q.watch()
}

func (q *qp) reset() {
	q.end(endedByReset)
	q.dropEndpoint()
	q.restoreDefaults()
	q.err = nil
	q.clearSuspicion()
}

func (q *qp) clearSuspicion() {
	q.device.catchUp()
	q.reported.Store(nil)
	q.announced.Store(nil)
	q.foreseen.Store(nil)
	q.lastReceive.Store(false)
	q.suspected.Store(false)
}

// advance has the adapter take the step to next, which is at most one state on.
func (q *qp) advance(next verbs.QPAttrs) error {
	now := q.attrs
	attr, mask := q.rights(next)
	changed := next.Access != now.Access || next.QKey != now.QKey
	switch {
	case now.State == verbs.StateReset:
		q.attrs = next
		err := q.prepare()
		q.attrs = now
		return err
	case next.State == now.State && !changed:
		return nil
	case next.State == now.State && now.State == verbs.StateReadyToReceive:
		return fmt.Errorf("%w: in %q, an adapter changes rights and keys only with the step to %q",
			verbs.ErrState, now.State, verbs.StateReadyToSend)
	case next.State == now.State:
		attr.State = q.rawState
	case next.State == verbs.StateReadyToReceive && q.datagram:
		attr.State = ibv.StateRTR
	case next.State == verbs.StateReadyToReceive:
		return q.meet(next)
	case q.datagram:
		attr.State, attr.SendPSN, mask = ibv.StateRTS, q.firstPSN, mask|ibv.AttrSendPSN
	default:
		attr.State, attr.SendPSN = ibv.StateRTS, q.firstPSN
		mask |= ibv.AttrSendPSN | ibv.AttrTimeout | ibv.AttrRetries | ibv.AttrRNRRetries | ibv.AttrMaxReads
		tuneSending(&attr, next)
	}
	return q.move(attr, mask)
}

// rights returns the attribute that guards the queue pair.
func (q *qp) rights(attrs verbs.QPAttrs) (ibv.QPAttr, uint32) {
	if q.datagram {
		return ibv.QPAttr{QKey: attrs.QKey}, ibv.AttrQKey
	}
	return ibv.QPAttr{Access: q.device.rights(attrs.Access)}, ibv.AttrAccess
}

func tuneSending(attr *ibv.QPAttr, attrs verbs.QPAttrs) {
	attr.Timeout, attr.Retries, attr.RNRRetries, attr.MaxReads = ackTimeout(attrs.Timeout), retries, rnrRetries, uint8(attrs.MaxReads)
}

func (q *qp) move(attr ibv.QPAttr, mask uint32) error {
	if err := q.raw.Modify(attr, mask|ibv.AttrState); err != nil {
		return q.device.explainMove(attr, mask, err)
	}
	q.rawState = attr.State
	return nil
}

// prepare takes the adapter's queue pair to its initial state, from none or from reset.
func (q *qp) prepare() error {
	home, err := q.device.homePort()
	if err != nil && !q.datagram {
		// A route may lead through another port, and then moves the queue pair there.
		if other, none := q.device.findPort(0); none == nil {
			home, err = other, nil
		}
	}
	if err == nil && q.raw == nil {
		err = q.create()
	}
	if err != nil {
		return err
	}
	attr, mask := q.rights(q.attrs)
	attr.State, attr.Port, attr.PKeyIndex = ibv.StateInit, home.number, home.pkeyIndex
	if !q.device.iwarp {
		mask |= ibv.AttrPKeyIndex
	}
	return q.move(attr, mask|ibv.AttrPort)
}

// meet makes the queue pair ready to receive from the peer that next names.
func (q *qp) meet(next verbs.QPAttrs) error {
	d, peer := q.device, next.Peer
	mtu := bits.TrailingZeros16(peer.MTU) - 8 + ibv.MTU256
	if peer.QPN == 0 || peer.QPN >= verbs.MulticastQPN || peer.PSN >= psnLimit || addrOf(peer.GID).IsMulticast() ||
		mtuBytes(uint32(max(mtu, 0))) != int(peer.MTU) {
		return fmt.Errorf("%w: the Peer isn't an address that a queue pair on %s gave", verbs.ErrInvalid, d.wire)
	}
	// A failed attempt to connect by address may have left the queue pair at another port.
	if err := q.prepare(); err != nil {
		return err
	}
	home, err := d.homePort()
	if err != nil {
		return err
	}
	path := peer.Path()
	switch own := home.gids[0].GID; {
	case home.ethernet() && next.Source != verbs.GID{}:
		path.Source = next.Source
	case !home.ethernet() || addrOf(own).Is4() == addrOf(peer.GID).Is4():
		path.Source = own // The peer was told to expect it.
	}
	attr, mask := q.rights(next)
	if attr.Path, err = d.pathFrom(home, path); err != nil {
		return err
	}
	attr.State, attr.PeerQPN, attr.RecvPSN, attr.MTU = ibv.StateRTR, peer.QPN, peer.PSN, min(uint32(mtu), home.attr.MTU)
	attr.MaxPeerReads, attr.RNRTimer = uint8(next.MaxPeerReads), rnrTimer
	err = q.move(attr, mask|ibv.AttrPath|ibv.AttrMTU|ibv.AttrPeerQPN|ibv.AttrRecvPSN|ibv.AttrMaxPeerReads|ibv.AttrRNRTimer)
	if err == nil {
		q.connectedBy.Store(uint32(home.number))
	}
	return err
}
