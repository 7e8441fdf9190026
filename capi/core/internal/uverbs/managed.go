//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"fmt"

	"github.com/darter-rdma/darter/capi/core/internal/qpstate"
	"github.com/darter-rdma/darter/verbs"
)

// With librdmacm, the program or the library walks a queue pair through its states before or after the connection is made.
// Package verbs takes those steps as it connects. So for a managed queue pair, ibv_modify_qp only keeps up appearances.

// ManagedPSN is the rq_psn with which a queue pair becomes managed even before [QP.Manage]. No real one has so many bits.
const ManagedPSN = 0xda000000

// Manage readies a reliable queue pair for the caller to connect or accept with, and lasts until it is reset.
//
// Ended is called once the connection has failed or been closed by the peer, or the program has moved the queue pair to the
// error or the reset state, or destroyed it. It may be called more than once, in any goroutine, and mustn't block.
func (q *QP) Manage(ended func()) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if state := q.qp.Query().State; q.public == nil || q.service != verbs.Reliable || state > verbs.StateInit {
		return fmt.Errorf("%w: queue pair %d must be reliable, and neither connected nor failed", verbs.ErrState, q.qp.Number())
	}
	attrs := verbs.QPAttrs{State: verbs.StateInit, Access: rightsOf(q.attrs.qp_access_flags) & remoteRights}
	if attrs.Access == 0 {
		attrs.Access = remoteRights
	}
	if err := q.qp.Modify(attrs, verbs.AttrState|verbs.AttrAccess); err != nil {
		return err
	}
	q.managed, q.ended = true, ended
	return nil
}

// follow passes on what a managed queue pair can change. The caller has q.mu.
func (q *QP) follow(next *C.struct_ibv_qp_attr, mask qpstate.Mask) error {
	attrs, selected := verbs.QPAttrs{Access: rightsOf(next.qp_access_flags) & remoteRights}, verbs.AttrMask(0)
	if mask&qpstate.Access != 0 {
		selected |= verbs.AttrAccess
	}
	if mask&qpstate.ReceiverRetries != 0 {
		attrs.ReceiverTimeout = qpstate.ReceiverTimeout(uint8(next.min_rnr_timer), uint8(next.rnr_retry))
		selected |= verbs.AttrReceiverTimeout
	}
	if selected == 0 {
		return nil
	}
	// In the middle of a handshake the manager's choices stand, but no right may seem to be gone that isn't.
	narrows := mask&qpstate.Access != 0 && rightsOf(q.attrs.qp_access_flags)&remoteRights&^attrs.Access != 0
	if err := q.qp.Modify(attrs, selected); narrows {
		return err
	}
	return nil
}
