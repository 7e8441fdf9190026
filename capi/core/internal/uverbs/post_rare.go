//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"math"

	"github.com/darter-rdma/darter/verbs"
)

// Package verbs makes most of these checks too, but only as it posts, and ibv_wr_complete must know beforehand.

func refuseRequest(wr *C.struct_ibv_send_wr) error {
	switch {
	case wr.opcode == C.IBV_WR_TSO || wr.opcode == C.IBV_WR_DRIVER1 || wr.opcode == C.IBV_WR_ATOMIC_WRITE:
		return unsupported("segmentation, atomic writes and a vendor's requests")
	case wr.send_flags&C.IBV_SEND_IP_CSUM != 0:
		return unsupported("IBV_SEND_IP_CSUM")
	}
	return invalid("a request with the opcode %d and the send_flags %#x", wr.opcode, wr.send_flags)
}

func refuseList(n C.int, limit int) error {
	return invalid("num_sge is %d, but must be from 0 to %d, and sg_list must have so many", n, limit)
}

func convertAtomic(r *verbs.SendRequest, atomic *C.request_atomic) error {
	const wordSize = 8
	if len(r.Local) != 1 || r.Local[0].Len != wordSize {
		return invalid("an atomic needs one piece of %d bytes, for the old value", wordSize)
	}
	r.Remote = verbs.Remote{Addr: uint64(atomic.remote_addr), Key: uint32(atomic.rkey)}
	r.Add, r.Compare, r.Swap = uint64(atomic.compare_add), uint64(atomic.compare_add), uint64(atomic.swap)
	return nil
}

func (q *QP) convertDestination(r *verbs.SendRequest, to *C.request_datagram, length int) error {
	var a *addressHandle
	if to.ah != nil {
		a = find[*addressHandle](to.ah.handle)
	}
	switch {
	case a == nil || a.pd != q.pd:
		return invalid("a datagram needs an address handle of the queue pair's domain")
	case length > a.ah.MTU():
		return invalid("a datagram of %d bytes, but its path takes only %d", length, a.ah.MTU())
	case to.remote_qpn > verbs.MulticastQPN || a.group != (to.remote_qpn == verbs.MulticastQPN):
		return invalid("remote_qpn is %#x, but must be %#x for a group, and otherwise less", to.remote_qpn, verbs.MulticastQPN)
	}
	r.To = verbs.Destination{AH: a.ah, QPN: uint32(to.remote_qpn), QKey: uint32(to.remote_qkey)}
	return nil
}

func (q *QP) convertBind(r *verbs.SendRequest, bind *C.request_bind, through C.enum_darter_post) error {
	const keyTag = 0xff
	var w *window
	if bind.mw != nil {
		w = find[*window](bind.mw.handle)
	}
	info := &bind.bind_info
	switch {
	case w == nil || w.pd != q.pd:
		return invalid("a bind needs a window of the queue pair's domain")
	case w.domainWide != (through == C.DARTER_POST_BINDING):
		return invalid("a window of type 1 is bound by ibv_bind_mw, and one of type 2 by a request")
	case info.length > math.MaxInt || info.mw_access_flags&^knownAccess != 0:
		return invalid("a bind of %d bytes, with the mw_access_flags %#x", info.length, info.mw_access_flags)
	case info.mw_access_flags&C.IBV_ACCESS_ZERO_BASED != 0:
		return unsupported("a window has the addresses of its region; leave out IBV_ACCESS_ZERO_BASED")
	}
	piece := verbs.Piece{Addr: uint64(info.addr), Len: int(info.length)}
	if info.mr != nil {
		piece.Key = uint32(info.mr.lkey)
	}
	// The program chooses only the key's tag.
	r.Window, r.Key = w.mw, w.key&^keyTag|uint32(bind.rkey)&keyTag
	r.Local, r.Access = append(r.Local, piece), rightsOf(info.mw_access_flags)&remoteRights
	return nil
}
