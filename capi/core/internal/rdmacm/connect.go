//go:build cgo && linux && rdmacore

package rdmacm

// #include "../../../verbs/cm_binding.h"
import "C"

import (
	"fmt"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/cmid"
	"github.com/darter-rdma/darter/capi/core/internal/uverbs"
	"github.com/darter-rdma/darter/verbs"
)

//export rdmacm_listen
func rdmacm_listen(public *C.struct_rdma_cm_id, backlog C.int) C.int {
	return withID("rdma_listen", public, func(id *cmid.ID) error {
		err := id.Listen(int(backlog))
		if err == nil {
			show(public, id.View())
		}
		return err
	})
}

// withOffer runs a call that has connection parameters.
func withOffer(call string, public *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param, do func(*cmid.ID, cmid.Offer) error) C.int {
	return withID(call, public, func(id *cmid.ID) error {
		offer := cmid.Offer{MaxReads: int(param.initiator_depth), MaxPeerReads: int(param.responder_resources)}
		if data := cmem.Member[byte]((*C.uint8_t)(param.private_data)); data != nil {
			var ok bool
			if offer.PrivateData, ok = cmem.Slice(data, int32(param.private_data_len)); !ok {
				return fmt.Errorf("%w: the private data can't be read", syscall.EFAULT)
			}
		}
		if qp := uverbs.FindQP(id.View().Device, uint32(param.qp_num)); qp != nil {
			offer.QP = qp
		}
		return do(id, offer)
	})
}

//export rdmacm_connect
func rdmacm_connect(public *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return withOffer("rdma_connect", public, param, (*cmid.ID).Connect)
}

//export rdmacm_accept
func rdmacm_accept(public *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return withOffer("rdma_accept", public, param, (*cmid.ID).Accept)
}

//export rdmacm_reject
func rdmacm_reject(public *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return withOffer("rdma_reject", public, param, func(id *cmid.ID, offer cmid.Offer) error { return id.Reject(offer.PrivateData) })
}

//export rdmacm_establish
func rdmacm_establish(public *C.struct_rdma_cm_id) C.int {
	return withID("rdma_establish", public, (*cmid.ID).Establish)
}

//export rdmacm_notify
func rdmacm_notify(public *C.struct_rdma_cm_id) C.int {
	return withID("rdma_notify", public, (*cmid.ID).Notify)
}

//export rdmacm_disconnect
func rdmacm_disconnect(public *C.struct_rdma_cm_id, eventPending *C.bool) C.int {
	return withID("rdma_disconnect", public, func(id *cmid.ID) error {
		pending, err := id.Disconnect()
		*eventPending = C.bool(pending)
		return err
	})
}

// mostRetries is the highest count of either kind. For a receiver that isn't ready it means for ever.
const mostRetries = 7

//export rdmacm_init_qp_attr
func rdmacm_init_qp_attr(public *C.struct_rdma_cm_id, attr *C.struct_ibv_qp_attr, mask *C.int) C.int {
	return withID("rdma_init_qp_attr", public, func(id *cmid.ID) error {
		view, state, datagram := id.View(), attr.qp_state, id.Service() == verbs.Datagram
		if view.Device == nil || state < C.IBV_QPS_INIT || state > C.IBV_QPS_RTS || state > C.IBV_QPS_INIT && !datagram && !view.Routed {
			return fmt.Errorf("%w: qp_state must be INIT once the identifier has a device, or RTR or RTS once it has a peer", syscall.EINVAL)
		}
		*attr = C.struct_ibv_qp_attr{qp_state: state, port_num: port}
		if *mask = C.IBV_QP_STATE; datagram {
			*mask |= datagramAttrs(attr)
		} else {
			*mask |= connectionAttrs(attr, view)
		}
		return nil
	})
}

// datagramAttrs sets what a queue pair needs to enter attr's state, and returns the mask of that.
func datagramAttrs(attr *C.struct_ibv_qp_attr) C.int {
	switch attr.qp_state {
	case C.IBV_QPS_INIT:
		attr.qkey = cmid.QKey
		return C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_QKEY
	case C.IBV_QPS_RTS:
		return C.IBV_QP_SQ_PSN
	}
	return 0
}

// connectionAttrs is datagramAttrs for a connection. The handshake is what makes that, so the queue pair only records these.
func connectionAttrs(attr *C.struct_ibv_qp_attr, view cmid.View) C.int {
	switch attr.qp_state {
	case C.IBV_QPS_INIT:
		attr.qp_access_flags = C.IBV_ACCESS_REMOTE_WRITE | C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_REMOTE_ATOMIC
		return C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS
	case C.IBV_QPS_RTR:
		attr.ah_attr, attr.path_mtu = addressOf(view.Device, pathOf(view)), devices[view.Device].mtu
		attr.dest_qp_num, attr.rq_psn, attr.max_dest_rd_atomic = C.uint32_t(view.PeerQPN), uverbs.ManagedPSN, C.uint8_t(view.MaxPeerReads)
		return C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN | C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER
	}
	attr.timeout, attr.retry_cnt, attr.rnr_retry, attr.max_rd_atomic = C.uint8_t(view.AckTimeout), mostRetries, mostRetries, C.uint8_t(view.MaxReads)
	return C.IBV_QP_SQ_PSN | C.IBV_QP_TIMEOUT | C.IBV_QP_RETRY_CNT | C.IBV_QP_RNR_RETRY | C.IBV_QP_MAX_QP_RD_ATOMIC
}
