//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/verbs"
)

// leastInline is what a queue pair gets unasked. Programs that read the figure back then send short messages inline.
const leastInline = 64

// A QP is an ibv_qp. It is safe for concurrent use, also after the program has destroyed it.
type QP struct {
	object
	qp       *verbs.QP
	classic  driver.Classic
	pd       *domain
	service  verbs.QPType
	sender   sender
	receiver receiver

	mu     sync.Mutex
	public *C.struct_ibv_qp // nil once it has been destroyed
	// attrs is what the program has set. Its state lags behind a failure.
	attrs   C.struct_ibv_qp_attr
	managed bool   // the connection manager connects it, and not ibv_modify_qp
	ended   func() // the manager's, or nil
	groups  []verbs.GID
}

// FindQP returns the queue pair with a number on a device from [DeviceOf], or nil.
func FindQP(of *verbs.Device, number uint32) (q *QP) {
	if d := deviceBehind(of); d != nil {
		d.guarded(func() { q = d.qps[number] })
	}
	return q
}

// Verbs returns the queue pair behind q, which still owns it.
func (q *QP) Verbs() *verbs.QP { return q.qp }

//export uverbs_create_qp
func uverbs_create_qp(capacity *C.struct_ibv_qp_cap, signalAll C.bool, sendOps C.uint64_t, public *C.struct_ibv_qp) C.int {
	pd := find[*domain](public.pd.handle)
	if pd == nil {
		return stale()
	}
	d, q := pd.owner.device, &QP{pd: pd, public: public}
	options, err := pd.owner.queuesOf(public)
	if q.service = options.Type; err == nil {
		err = errors.Join(d.checkSendOps(q.service, sendOps), d.size(&options, capacity))
	}
	if err == nil {
		q.qp, err = pd.pd.NewQP(options)
	}
	if err != nil {
		return unmade(err)
	}
	if err := q.qp.Modify(verbs.QPAttrs{State: verbs.StateReset}, verbs.AttrState); err != nil {
		return status(errors.Join(err, q.qp.Close()))
	}
	q.classic = driver.Behind(q.qp).(driver.Classic)
	q.classic.OutlivePeer()
	q.sender.init(options, bool(signalAll))
	q.receiver.init(q.qp.PostRecv, options.RecvDepth, options.RecvPieces)
	public.qp_num = C.uint32_t(q.qp.Number())
	q.place(pd.owner, rankQP, cmem.Address(public))
	d.guarded(func() { d.qps[q.qp.Number()] = q })
	return enrol(q, &public.handle)
}

// queuesOf returns the options with a new queue pair's type and queues.
func (s *session) queuesOf(public *C.struct_ibv_qp) (options verbs.QPOptions, _ error) {
	switch public.qp_type {
	case C.IBV_QPT_RC:
	case C.IBV_QPT_UD:
		options.Type = verbs.Datagram
	case C.IBV_QPT_UC, C.IBV_QPT_RAW_PACKET, C.IBV_QPT_XRC_SEND, C.IBV_QPT_XRC_RECV, C.IBV_QPT_DRIVER:
		return options, unsupported("a queue pair's type must be IBV_QPT_RC or IBV_QPT_UD")
	default:
		return options, invalid("unknown qp_type %d", public.qp_type)
	}
	if public.send_cq == nil || public.recv_cq == nil {
		return options, invalid("a queue pair needs both a send_cq and a recv_cq")
	}
	send, recv := findIn[*completionQueue](s, public.send_cq.handle), findIn[*completionQueue](s, public.recv_cq.handle)
	if send == nil || recv == nil {
		return options, errStale
	}
	options.SendCQ, options.RecvCQ = send.cq, recv.cq
	if public.srq != nil {
		shared := findIn[*sharedQueue](s, public.srq.handle)
		if shared == nil {
			return options, errStale
		}
		options.SRQ = shared.srq
	}
	return options, nil
}

// size completes the options, and raises the capacity to what they give.
func (d *device) size(options *verbs.QPOptions, c *C.struct_ibv_qp_cap) error {
	limits := d.Limits()
	if options.SRQ != nil {
		c.max_recv_wr, c.max_recv_sge = 0, 0
	}
	if err := errors.Join(
		within("max_send_wr", c.max_send_wr, 0, limits.QueueDepth), within("max_recv_wr", c.max_recv_wr, 0, limits.QueueDepth),
		within("max_send_sge", c.max_send_sge, 0, limits.Pieces), within("max_recv_sge", c.max_recv_sge, 0, limits.Pieces),
		within("max_inline_data", c.max_inline_data, 0, limits.Inline),
	); err != nil {
		return err
	}
	// The two parts of the send queue together hold exactly max_send_wr.
	c.max_send_wr, c.max_send_sge, c.max_inline_data = max(c.max_send_wr, 2), max(c.max_send_sge, 1), max(c.max_inline_data, leastInline)
	options.SendDepth, options.InFlight = 1, int(c.max_send_wr)-1
	options.SendPieces, options.MaxInline = int(c.max_send_sge), int(c.max_inline_data)
	options.RecvDepth, options.RecvPieces = max(int(c.max_recv_wr), 1), max(int(c.max_recv_sge), 1)
	if options.SRQ == nil {
		c.max_recv_wr, c.max_recv_sge = C.uint32_t(options.RecvDepth), C.uint32_t(options.RecvPieces)
	}
	return nil
}

// checkSendOps returns an error unless a queue pair can do all that the program means to build.
func (d *device) checkSendOps(service verbs.QPType, wanted C.uint64_t) error {
	var offered C.uint64_t = C.IBV_QP_EX_WITH_SEND
	if d.Capabilities().SendImmediate {
		offered |= C.IBV_QP_EX_WITH_SEND_WITH_IMM
	}
	if service == verbs.Reliable {
		offered |= (C.IBV_QP_EX_WITH_TSO - 1) &^ C.IBV_QP_EX_WITH_SEND_WITH_IMM
	}
	if lacking := wanted &^ offered; lacking != 0 {
		return unsupported(fmt.Sprintf("the send_ops_flags %#x, on this device and type of queue pair", lacking))
	}
	return nil
}

//export uverbs_change_group
func uverbs_change_group(h C.darter_handle, gid *C.union_ibv_gid, attach C.bool) C.int {
	q := find[*QP](h)
	if q == nil {
		return stale()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	group, change := *gidIn(gid), q.qp.Detach
	if attach {
		change = q.qp.Attach
	}
	if err := change(group); err != nil {
		return unmade(err)
	}
	if q.groups = slices.DeleteFunc(q.groups, func(g verbs.GID) bool { return g == group }); attach {
		q.groups = append(q.groups, group)
	}
	return 0
}

// As with an adapter, nothing is flushed, and the completions that haven't been polled go too.
func (q *QP) release(*C.struct_darter_events_due) error {
	q.mu.Lock()
	if n := len(q.groups); n > 0 && !q.owner.closing.Load() {
		q.mu.Unlock()
		return fmt.Errorf("the queue pair is %w; first detach it from its %d groups", verbs.ErrInUse, n)
	}
	ended := q.ended
	q.public, q.ended = nil, nil
	q.mu.Unlock()

	d := q.owner.device
	d.guarded(func() {
		delete(d.qps, q.qp.Number())
		d.carried.add(q.sender.carried())
	})
	q.silence()
	noteUndelivered(q.qp.Close()) // it is closed all the same
	if q.classic.DropCompletions(); ended != nil {
		ended()
	}
	return nil
}

// silence ends the connection and drops the requests, unless the queue pair is in the middle of connecting.
func (q *QP) silence() {
	noteUndelivered(q.qp.Modify(verbs.QPAttrs{State: verbs.StateReset}, verbs.AttrState))
}

// noteUndelivered logs an error that means only that the peer is frozen, and reports whether it was one.
func noteUndelivered(err error) bool {
	frozen := errors.Is(err, verbs.ErrTimeout)
	if frozen {
		Logger().Info("a queue pair's last requests may not have arrived", "error", err)
	}
	return frozen
}
