//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"encoding/binary"

	"github.com/darter-rdma/darter/capi/core/internal/udpport"
	"github.com/darter-rdma/darter/verbs"
)

var statuses = [...]C.enum_ibv_wc_status{
	verbs.StatusSuccess:              C.IBV_WC_SUCCESS,
	verbs.StatusFlushed:              C.IBV_WC_WR_FLUSH_ERR,
	verbs.StatusLocalLength:          C.IBV_WC_LOC_LEN_ERR,
	verbs.StatusLocalOperation:       C.IBV_WC_LOC_QP_OP_ERR,
	verbs.StatusLocalProtection:      C.IBV_WC_LOC_PROT_ERR,
	verbs.StatusLocalAccess:          C.IBV_WC_LOC_ACCESS_ERR,
	verbs.StatusBind:                 C.IBV_WC_MW_BIND_ERR,
	verbs.StatusBadResponse:          C.IBV_WC_BAD_RESP_ERR,
	verbs.StatusRemoteInvalidRequest: C.IBV_WC_REM_INV_REQ_ERR,
	verbs.StatusRemoteAccess:         C.IBV_WC_REM_ACCESS_ERR,
	verbs.StatusRemoteOperation:      C.IBV_WC_REM_OP_ERR,
	verbs.StatusRetryExceeded:        C.IBV_WC_RETRY_EXC_ERR,
	verbs.StatusReceiverNotReady:     C.IBV_WC_RNR_RETRY_EXC_ERR,
}

var completedOps = [...]C.enum_ibv_wc_opcode{
	verbs.OpSend:           C.IBV_WC_SEND,
	verbs.OpSendImmediate:  C.IBV_WC_SEND,
	verbs.OpSendInvalidate: C.IBV_WC_SEND,
	verbs.OpWrite:          C.IBV_WC_RDMA_WRITE,
	verbs.OpWriteImmediate: C.IBV_WC_RDMA_WRITE,
	verbs.OpRead:           C.IBV_WC_RDMA_READ,
	verbs.OpFetchAdd:       C.IBV_WC_FETCH_ADD,
	verbs.OpCompareSwap:    C.IBV_WC_COMP_SWAP,
	verbs.OpBind:           C.IBV_WC_BIND_MW,
	verbs.OpInvalidate:     C.IBV_WC_LOCAL_INV,
	verbs.OpRecv:           C.IBV_WC_RECV,
	verbs.OpRecvImmediate:  C.IBV_WC_RECV,
	verbs.OpRecvInvalidate: C.IBV_WC_RECV,
	verbs.OpRecvWrite:      C.IBV_WC_RECV_RDMA_WITH_IMM,
}

// showCompletion sets every field of wc.
func showCompletion(wc *C.struct_ibv_wc, c *verbs.Completion) {
	*wc = C.struct_ibv_wc{}
	wc.wr_id, wc.status, wc.opcode = C.uint64_t(c.ID), statuses[c.Status], completedOps[c.Op]
	wc.byte_len, wc.qp_num = C.uint32_t(c.Len), C.uint32_t(c.QPN)
	switch c.Op {
	case verbs.OpRecvImmediate, verbs.OpRecvWrite:
		wc.wc_flags = C.IBV_WC_WITH_IMM
		binary.BigEndian.PutUint32(wc.anon0[:], c.Immediate)
	case verbs.OpRecvInvalidate:
		wc.wc_flags = C.IBV_WC_WITH_INV
		binary.NativeEndian.PutUint32(wc.anon0[:], c.Invalidated)
	}
	if c.SourceQPN != 0 { // a datagram
		wc.wc_flags |= C.IBV_WC_GRH
		wc.src_qp, wc.slid = C.uint32_t(c.SourceQPN), C.uint16_t(udpport.LID(c.SourceLID, c.SourceUDPPort))
	}
}
