//go:build cgo && linux && rdmacore

package rdmacm

// #include "../../../verbs/cm_binding.h"
import "C"

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/cmid"
	"github.com/darter-rdma/darter/capi/core/internal/uverbs"
	"github.com/darter-rdma/darter/verbs"
)

// A semaphore is a channel's descriptor, which the front owns. It implements cmid.Bell.
type semaphore int

func (s semaphore) Ring() {
	_, _ = unix.Write(int(s), binary.NativeEndian.AppendUint64(nil, 1)) // only a descriptor that the program has closed can fail
}

// Retract can't count on the program to have set O_NONBLOCK. If it fails, a count is left over, and the front then waits again.
func (s semaphore) Retract() {
	_, _ = unix.Preadv2(int(s), [][]byte{make([]byte, 8)}, -1, unix.RWF_NOWAIT)
}

//export rdmacm_create_channel
func rdmacm_create_channel(public *C.struct_rdma_event_channel) C.int {
	channels.add(public, manager.NewChannel(semaphore(public.fd)))
	return 0
}

//export rdmacm_destroy_channel
func rdmacm_destroy_channel(public *C.struct_rdma_event_channel) C.int {
	channel := channels.get(public)
	if channel == nil {
		return outcome("rdma_destroy_event_channel", errUnknownChannel)
	}
	channel.Close()
	channels.remove(public)
	return 0
}

//export rdmacm_acknowledge
func rdmacm_acknowledge(owner *C.struct_rdma_cm_id) C.int {
	return withID("rdma_ack_cm_event", owner, (*cmid.ID).Acknowledge)
}

var eventTypes = [...]C.enum_rdma_cm_event_type{
	cmid.AddrResolved:    C.RDMA_CM_EVENT_ADDR_RESOLVED,
	cmid.AddrError:       C.RDMA_CM_EVENT_ADDR_ERROR,
	cmid.RouteResolved:   C.RDMA_CM_EVENT_ROUTE_RESOLVED,
	cmid.ConnectRequest:  C.RDMA_CM_EVENT_CONNECT_REQUEST,
	cmid.ConnectResponse: C.RDMA_CM_EVENT_CONNECT_RESPONSE,
	cmid.ConnectError:    C.RDMA_CM_EVENT_CONNECT_ERROR,
	cmid.Unreachable:     C.RDMA_CM_EVENT_UNREACHABLE,
	cmid.Rejected:        C.RDMA_CM_EVENT_REJECTED,
	cmid.Established:     C.RDMA_CM_EVENT_ESTABLISHED,
	cmid.Disconnected:    C.RDMA_CM_EVENT_DISCONNECTED,
	cmid.MulticastJoin:   C.RDMA_CM_EVENT_MULTICAST_JOIN,
	cmid.TimewaitExit:    C.RDMA_CM_EVENT_TIMEWAIT_EXIT,
}

//export rdmacm_next_event
func rdmacm_next_event(public *C.struct_rdma_event_channel, out *C.struct_darter_cm_event, spare *C.struct_darter_cm_id) C.int {
	channel := channels.get(public)
	if channel == nil {
		return C.ESTALE
	}
	event, ok := channel.Take()
	if !ok {
		return 0
	}
	if event.Listener != nil {
		register(&spare.rdma, event.ID)
		out.rdma.listen_id = publics.get(event.Listener)
	}
	view := event.ID.View()
	out.rdma.id, out.rdma.event, out.rdma.status = publics.get(event.ID), eventTypes[event.Kind], C.int(event.Status)
	switch event.Kind {
	case cmid.AddrResolved, cmid.AddrError, cmid.RouteResolved, cmid.ConnectRequest:
		show(out.rdma.id, view)
	case cmid.MulticastJoin:
		out.join_context = C.uintptr_t(event.Membership.Context)
		attach(&out.rdma, event.Membership, view.Device)
	default:
	}
	describePeer(out, &event, view.Device)
	return 0
}

// attach has the identifier's queue pair join, if it has one.
func attach(event *C.struct_rdma_cm_event, membership *cmid.Membership, device *verbs.Device) {
	if event.id.qp == nil {
		return
	}
	if qp := uverbs.FindQP(device, uint32(event.id.qp.qp_num)); qp != nil {
		if errno := outcome("rdma_join_multicast", membership.Attach(qp.Verbs())); errno != 0 {
			event.event, event.status = C.RDMA_CM_EVENT_MULTICAST_ERROR, -errno
		}
	}
}

// describePeer fills in an event's parameters.
func describePeer(out *C.struct_darter_cm_event, event *cmid.Event, device *verbs.Device) {
	// Both forms start with the private data, to which the front sets the pointer.
	conn, peer := cmem.Member[C.struct_rdma_conn_param](&out.rdma.param), event.Peer
	conn.private_data_len = C.uint8_t(copy(cmem.Member[[math.MaxUint8]byte](&out.private_data)[:], peer.PrivateData))
	switch datagram := event.ID.Service() == verbs.Datagram; {
	case datagram && (event.Kind == cmid.Established || event.Kind == cmid.MulticastJoin):
		ud := cmem.Member[C.struct_rdma_ud_param](&out.rdma.param)
		ud.ah_attr, ud.qp_num, ud.qkey = addressOf(device, event.Path), C.uint32_t(peer.QPN), C.uint32_t(event.QKey)
	case !datagram && (event.Kind == cmid.ConnectRequest || event.Kind == cmid.ConnectResponse):
		most := device.Limits().Reads
		conn.responder_resources, conn.initiator_depth = C.uint8_t(min(peer.MaxReads, most)), C.uint8_t(min(peer.MaxPeerReads, most))
		conn.retry_count, conn.rnr_retry_count, conn.qp_num = mostRetries, mostRetries, C.uint32_t(peer.QPN)
	}
}
