//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"fmt"
	"strings"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

// The names of counters, in the order of their numbers. Those that package dat doesn't have stay at zero.
var (
	adapterCounters = strings.Fields(`
		pz_create pz_free lmr_create lmr_free rmr_create rmr_free psp_create psp_create_any psp_free rsp_create rsp_free evd_create
		evd_free ep_create ep_free srq_create srq_free sp_cr sp_cr_accepted sp_cr_rejected mem_alloc mem_alloc_data mem_free async_error
		async_qp_error async_cq_error cm_listen cm_req_tx cm_req_rx cm_rep_tx cm_rep_rx cm_rtu_tx cm_rtu_rx cm_user_rej_tx
		cm_user_rej_rx cm_active_est cm_passive_est cm_ah_req_tx cm_ah_req_rx cm_ah_resolved cm_dreq_tx cm_dreq_rx cm_drep_tx cm_drep_rx
		cm_mra_tx cm_mra_rx cm_req_fullq_poll cm_err cm_err_req_fullq cm_err_req_dup cm_err_req_retry cm_err_rep_dup cm_err_rep_retry
		cm_err_rtu_dup cm_err_rtu_retry cm_err_refused cm_err_reset cm_err_timeout cm_err_rej_tx cm_err_rej_rx cm_err_dreq_dup
		cm_err_dreq_retry cm_err_drep_dup cm_err_drep_retry cm_err_mra_dup cm_err_mra_retry cm_err_unexpected lnk_err_rcv
		lnk_err_rcv_rem_phys lnk_err_rcv_constraint lnk_err_xmt_discards lnk_err_xmt_contraint lnk_err_integrity lnk_err_exc_buf_overrun
		lnk_warn_rcv_sw_relay lnk_warn_xmt_wait diag_err_rq_rae diag_err_rq_oos diag_err_rq_rire diag_err_rq_udsdprd diag_err_sq_rae
		diag_err_sq_oos diag_err_sq_rire diag_err_sq_rree diag_err_sq_tree`)
	endpointCounters = strings.Fields(`
		connect disconnect post_send post_send_data post_send_ud post_send_ud_data post_recv post_recv_data post_write post_write_data
		post_write_imm post_write_imm_data post_read post_read_data post_cmp_swap post_fetch_add recv recv_data recv_ud recv_ud_data
		recv_imm recv_imm_data recv_rdma_imm recv_rdma_imm_data`)
	dispatcherCounters = strings.Fields(`
		wait wait_blocked wait_notify dequeue dequeue_found dequeue_not_found dequeue_poll dequeue_poll_found conn_callback dto_callback`)
)

// readCounters passes on one counter of a handle, or at the number after the last all, and may start them again from zero.
func readCounters(h C.DAT_HANDLE, counter C.int, reset bool, use func(prefix string, names []string, values []uint64) C.DAT_RETURN) C.DAT_RETURN {
	var (
		prefix string
		names  []string
		read   func() (map[string]uint64, error)
	)
	m := find[member](h)
	switch m := m.(type) {
	case *adapter:
		prefix, names, read = "DCNT_IA_", adapterCounters, m.ia.Counters
	case *endpoint:
		prefix, names, read = "DCNT_EP_", endpointCounters, m.ep.Counters
	case *dispatcher:
		prefix, names, read = "DCNT_EVD_", dispatcherCounters, m.evd.Counters
	default:
		return badHandle(dat.SubHandle1)
	}
	if i := int(counter); i < 0 || i > len(names) {
		return badArgument(2)
	} else if i < len(names) {
		names = names[i : i+1]
	}
	o := m.base()
	o.owner.mu.Lock()
	defer o.owner.mu.Unlock()
	totals, err := read()
	if err != nil {
		return status(err)
	}
	values := make([]uint64, len(names))
	for i, name := range names {
		values[i] = totals[name] - o.baseline[name]
	}
	if s := use(prefix, names, values); s != success || !reset {
		return s
	}
	if o.baseline == nil {
		o.baseline = map[string]uint64{}
	}
	for _, name := range names {
		o.baseline[name] = totals[name]
	}
	return success
}

//export udapl_query_counters
func udapl_query_counters(h C.DAT_HANDLE, counter C.int, out *C.DAT_UINT64, reset C.int) C.DAT_RETURN {
	return readCounters(h, counter, reset != 0, func(_ string, _ []string, values []uint64) C.DAT_RETURN {
		places, ok := cmem.Slice(out, int32(len(values)))
		for i := 0; ok && i < len(values); i++ {
			ok = answer(&places[i], C.DAT_UINT64(values[i]), 3) == success
		}
		if !ok {
			return badArgument(3)
		}
		return success
	})
}

// Among all counters, those at zero are left out.
//
//export udapl_print_counters
func udapl_print_counters(h C.DAT_HANDLE, counter, reset C.int) C.DAT_RETURN {
	return readCounters(h, counter, reset != 0, func(prefix string, names []string, values []uint64) C.DAT_RETURN {
		for i, name := range names {
			if values[i] != 0 || len(names) == 1 {
				C.udapl_print(fmt.Sprintf("%s%s = %d\n", prefix, strings.ToUpper(name), values[i]))
			}
		}
		return success
	})
}

// The connection manager's counters always run. The other two types are an InfiniBand port's.
//
//export udapl_switch_counters
func udapl_switch_counters(h C.DAT_HANDLE, kind C.int, run C.bool) C.DAT_RETURN {
	switch {
	case find[*adapter](h) == nil:
		return badHandle(dat.SubHandleIA)
	case kind == C.DCNT_IA_CM && bool(run):
		return success
	case kind == C.DCNT_IA_CM || kind == C.DCNT_IA_LNK || kind == C.DCNT_IA_DIAG:
		return failure(dat.ErrModelNotSupported, dat.NoSubtype)
	}
	return badArgument(2)
}
