//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/darter-rdma/darter/capi/core/internal/qpstate"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/internal/wire/ib"
	"github.com/darter-rdma/darter/verbs"
)

var states = [...]verbs.State{
	qpstate.Reset: verbs.StateReset, qpstate.Init: verbs.StateInit, qpstate.ReadyToReceive: verbs.StateReadyToReceive,
	qpstate.ReadyToSend: verbs.StateReadyToSend, qpstate.Error: verbs.StateError,
}

// state brings the program's view of the state up to date, and returns it. The caller has q.mu.
func (q *QP) state() qpstate.State {
	if q.qp.Err() != nil {
		q.attrs.qp_state = C.IBV_QPS_ERR
	}
	if q.public != nil {
		q.public.state = q.attrs.qp_state
	}
	return qpstate.State(q.attrs.qp_state)
}

//export uverbs_query_qp
func uverbs_query_qp(h C.darter_handle, attr *C.struct_ibv_qp_attr) C.int {
	q := find[*QP](h)
	if q == nil {
		return stale()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.attrs.cur_qp_state = C.enum_ibv_qp_state(q.state())
	*attr = q.attrs
	return 0
}

//export uverbs_modify_qp
func uverbs_modify_qp(h C.darter_handle, attr *C.struct_ibv_qp_attr, mask C.int) C.int {
	q := find[*QP](h)
	if q == nil {
		return stale()
	}
	q.mu.Lock()
	ended := q.ended
	err := q.modify(attr, qpstate.Mask(mask))
	state := q.state()
	q.mu.Unlock()
	if ended != nil && (state == qpstate.Error || state == qpstate.Reset) {
		ended()
	}
	return status(err)
}

// modify changes all that the mask selects, or nothing. The caller has q.mu.
func (q *QP) modify(attr *C.struct_ibv_qp_attr, mask qpstate.Mask) error {
	from, next := q.state(), merge(q.attrs, attr, mask)
	to, managed := qpstate.State(next.qp_state), q.managed
	if mask&qpstate.ReceivePSN != 0 && attr.rq_psn == ManagedPSN {
		managed = true
	}
	if managed && from == qpstate.Error && to != qpstate.Reset && to <= qpstate.ReadyToSend {
		return nil // a connection may fail before its manager has had the time to show it as made
	}
	if mask&qpstate.CurrentState != 0 && qpstate.State(attr.cur_qp_state) != from {
		return invalid("cur_qp_state is %v, but the queue pair is in %v", qpstate.State(attr.cur_qp_state), from)
	}
	err := errors.Join(qpstate.Check(q.service, from, to, mask, managed), q.owner.device.checkRanges(&next, mask))
	switch {
	case err != nil:
	case to == qpstate.Reset || to == qpstate.Error:
		err = q.stop(to)
	case managed:
		err = q.follow(&next, mask)
	default:
		err = q.advance(&next, mask)
	}
	if err != nil {
		return fmt.Errorf("modify queue pair %d: %w", q.qp.Number(), err)
	}
	if q.attrs, q.managed = next, managed; to == qpstate.Reset {
		q.attrs, q.managed, q.ended = C.struct_ibv_qp_attr{}, false, nil
		q.classic.DropCompletions()
	}
	return nil
}

func take[T any](selected qpstate.Mask, field *T, value T) {
	if selected != 0 {
		*field = value
	}
}

// merge returns the attributes after a change. Programs choose sequence numbers at random, and leave it to the device to cut them.
func merge(a C.struct_ibv_qp_attr, change *C.struct_ibv_qp_attr, mask qpstate.Mask) C.struct_ibv_qp_attr {
	take(mask&qpstate.NextState, &a.qp_state, change.qp_state)
	take(mask&qpstate.Access, &a.qp_access_flags, change.qp_access_flags)
	take(mask&qpstate.PKeyIndex, &a.pkey_index, change.pkey_index)
	take(mask&qpstate.Port, &a.port_num, change.port_num)
	take(mask&qpstate.QKey, &a.qkey, change.qkey)
	take(mask&qpstate.Path, &a.ah_attr, change.ah_attr)
	take(mask&qpstate.PathMTU, &a.path_mtu, change.path_mtu)
	take(mask&qpstate.AckTimeout, &a.timeout, change.timeout)
	take(mask&qpstate.Retries, &a.retry_cnt, change.retry_cnt)
	take(mask&qpstate.ReceiverRetries, &a.rnr_retry, change.rnr_retry)
	take(mask&qpstate.ReceivePSN, &a.rq_psn, change.rq_psn&ib.NumberMask)
	take(mask&qpstate.SendPSN, &a.sq_psn, change.sq_psn&ib.NumberMask)
	take(mask&qpstate.Reads, &a.max_rd_atomic, change.max_rd_atomic)
	take(mask&qpstate.PeerReads, &a.max_dest_rd_atomic, change.max_dest_rd_atomic)
	take(mask&qpstate.ReceiverTimer, &a.min_rnr_timer, change.min_rnr_timer)
	take(mask&qpstate.PeerQPN, &a.dest_qp_num, change.dest_qp_num)
	return a
}

// checkRanges gets the attributes after a change, so those that were never set are zero.
func (d *device) checkRanges(a *C.struct_ibv_qp_attr, mask qpstate.Mask) error {
	err := errors.Join(
		within("pkey_index", a.pkey_index, 0, 0), within("dest_qp_num", a.dest_qp_num, 0, verbs.MulticastQPN-1),
		within("timeout", a.timeout, 0, qpstate.MaxTimer), within("min_rnr_timer", a.min_rnr_timer, 0, qpstate.MaxTimer),
		within("retry_cnt", a.retry_cnt, 0, qpstate.MaxRetries), within("rnr_retry", a.rnr_retry, 0, qpstate.MaxRetries),
		within("max_rd_atomic", a.max_rd_atomic, 0, d.Limits().Reads), within("max_dest_rd_atomic", a.max_dest_rd_atomic, 0, d.Limits().Reads),
	)
	if mask&qpstate.Port != 0 {
		err = errors.Join(err, within("port_num", a.port_num, portNumber, portNumber))
	}
	if mask&qpstate.PathMTU != 0 {
		err = errors.Join(err, within("path_mtu", a.path_mtu, C.IBV_MTU_256, C.IBV_MTU_4096))
	}
	if unknown := a.qp_access_flags &^ knownAccess; unknown != 0 {
		err = errors.Join(err, invalid("unknown qp_access_flags %#x", unknown))
	}
	return err
}

// stop enters one of the states that every other leads to.
func (q *QP) stop(to qpstate.State) error {
	err := q.qp.Modify(verbs.QPAttrs{State: states[to]}, verbs.AttrState)
	connecting := q.managed && to == qpstate.Error && errors.Is(err, verbs.ErrState) // which its manager now calls off
	if noteUndelivered(err) || connecting {
		return nil
	}
	return err
}

// advance takes a step towards the state of sending, or stays where it is.
func (q *QP) advance(next *C.struct_ibv_qp_attr, mask qpstate.Mask) (err error) {
	attrs := verbs.QPAttrs{Access: rightsOf(next.qp_access_flags) & remoteRights, QKey: uint32(next.qkey)}
	selected := verbs.AttrAccess
	if q.service == verbs.Datagram {
		selected = verbs.AttrQKey
	}
	if next.qp_state != q.attrs.qp_state {
		attrs.State, selected = states[next.qp_state], selected|verbs.AttrState
	}
	if mask&qpstate.Path != 0 {
		// One long read of the peer's may come as several, so this end serves all that it can.
		attrs.MaxPeerReads, selected = q.owner.device.Limits().Reads, selected|verbs.AttrPeer|verbs.AttrMaxPeerReads
		if attrs.Peer, attrs.Source, err = q.owner.device.peerOf(next); err != nil {
			return err
		}
	}
	if mask&qpstate.Reads != 0 {
		attrs.MaxReads = max(int(next.max_rd_atomic), 1) // adapters round up to a power of two
		attrs.Timeout = qpstate.Timeout(uint8(next.timeout), uint8(next.retry_cnt))
		selected |= verbs.AttrMaxReads | verbs.AttrTimeout
	}
	if next.qp_state == C.IBV_QPS_RTS && mask&(qpstate.Reads|qpstate.ReceiverTimer) != 0 {
		attrs.ReceiverTimeout = qpstate.ReceiverTimeout(uint8(next.min_rnr_timer), uint8(next.rnr_retry))
		selected |= verbs.AttrReceiverTimeout
	}
	if numbered, ok := driver.Behind(q.qp).(driver.Numbered); ok && mask&qpstate.SendPSN != 0 {
		numbered.SetPSN(uint32(next.sq_psn))
	}
	return q.qp.Modify(attrs, selected)
}

func (d *device) peerOf(a *C.struct_ibv_qp_attr) (peer verbs.QPAddress, source verbs.GID, _ error) {
	if !d.Capabilities().OutOfBand {
		return peer, source, unsupported("iWARP connects only through librdmacm, which perftest uses with -R")
	}
	home, err := d.home()
	if err != nil {
		return peer, source, err
	}
	mtu := mtuBytes(a.path_mtu)
	if mtu > home.MTU {
		return peer, source, invalid("path_mtu is %d bytes, but the port's active_mtu only %d", mtu, home.MTU)
	}
	path, err := d.pathOf(&a.ah_attr)
	peer = verbs.QPAddress{GID: path.GID, LID: path.LID, UDPPort: path.UDPPort, QPN: uint32(a.dest_qp_num), PSN: uint32(a.rq_psn), MTU: mtu}
	if err == nil && home.UDPPort == ib.Port && peer.UDPPort == 0 && d.isStranger(peer) {
		d.warned.Do(func() {
			_, _ = fmt.Fprintln(logging.Stderr{}, "darter: a peer on this host was given without its LID, which on darter_roce is its UDP port, "+
				"and can't be reached; use darter_shm, or the GID with the index 63 in every process")
		})
	}
	return peer, path.Source, err
}

// isStranger reports whether a queue pair has one of the device's GIDs, but isn't the device's.
func (d *device) isStranger(qp verbs.QPAddress) (stranger bool) {
	if gid, _ := d.gidAt(uint32(d.indexOf(qp.GID))); gid == qp.GID { // an error gives another
		d.guarded(func() { stranger = d.qps[qp.QPN] == nil })
	}
	return stranger
}
