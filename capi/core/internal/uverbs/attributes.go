//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"math"
	"os"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/udpport"
)

// The front adds the vendor and the GUIDs. What a device lacks stays zero.
//
//export uverbs_query_device
func uverbs_query_device(h C.darter_handle, attr *C.struct_ibv_device_attr) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	caps, limits := s.device.Capabilities(), s.device.Limits()
	*attr = C.struct_ibv_device_attr{
		max_mr_size:         math.MaxInt,
		page_size_cap:       ^C.uint64_t(os.Getpagesize() - 1),
		device_cap_flags:    C.IBV_DEVICE_SYS_IMAGE_GUID | C.IBV_DEVICE_CURR_QP_STATE_MOD,
		max_qp:              C.int(limits.QueuePairs),
		max_qp_wr:           C.int(limits.QueueDepth),
		max_sge:             C.int(limits.Pieces),
		max_sge_rd:          C.int(limits.ReadPieces),
		max_cq:              C.int(limits.CompletionQueues),
		max_cqe:             C.int(limits.CQDepth),
		max_mr:              C.int(limits.Regions),
		max_pd:              C.int(limits.Domains),
		max_qp_rd_atom:      C.int(limits.Reads),
		max_qp_init_rd_atom: C.int(limits.Reads),
		max_res_rd_atom:     C.int(limits.Reads * limits.QueuePairs),
		max_mw:              C.int(limits.Windows),
		max_ah:              C.int(limits.AddressHandles),
		max_srq:             C.int(limits.SharedReceiveQueues),
		max_srq_wr:          C.int(limits.QueueDepth),
		max_srq_sge:         C.int(limits.Pieces),
		max_pkeys:           1,
		phys_port_cnt:       1,

		// These are what any mix of groups and members is sure to get.
		max_mcast_grp:             C.int(limits.Groups),
		max_mcast_qp_attach:       C.int(limits.Groups),
		max_total_mcast_qp_attach: C.int(limits.Groups),
	}
	copy(cmem.Trusted(cmem.Member[byte](&attr.fw_ver), len(attr.fw_ver)), "darter")
	if caps.ReceiverNotReady {
		attr.device_cap_flags |= C.IBV_DEVICE_RC_RNR_NAK_GEN
	}
	if caps.SharedResize {
		attr.device_cap_flags |= C.IBV_DEVICE_SRQ_RESIZE
	}
	if caps.Windows {
		attr.device_cap_flags |= C.IBV_DEVICE_MEM_WINDOW | C.IBV_DEVICE_MEM_WINDOW_TYPE_2B
	}
	if caps.HostAtomics {
		attr.atomic_cap = C.IBV_ATOMIC_GLOB
	} else if caps.Atomics {
		attr.atomic_cap = C.IBV_ATOMIC_HCA
	}
	return 0
}

const (
	// A link in software has no lanes. Programs divide by its speed, so it shows one of 10 Gb/s.
	oneLane, tenGigabits = 1, 4
	linkUp               = 5
	// maxMessage is InfiniBand's. More would be negative to many programs.
	maxMessage = 1 << 31
)

//export uverbs_query_port
func uverbs_query_port(h C.darter_handle, attr *C.struct_ibv_port_attr) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	d := s.device
	home, err := d.home()
	if err != nil {
		return status(err)
	}
	*attr = C.struct_ibv_port_attr{
		state: C.IBV_PORT_ACTIVE, phys_state: linkUp, link_layer: C.IBV_LINK_LAYER_ETHERNET, port_cap_flags: C.IBV_PORT_CM_SUP,
		max_mtu: C.IBV_MTU_4096, active_mtu: mtuCode(home.MTU), max_msg_sz: C.uint32_t(min(int64(d.Limits().MessageSize), maxMessage)),
		lid: C.uint16_t(udpport.LID(home.LID, home.UDPPort)), gid_tbl_len: C.int(d.gidTableLen()), pkey_tbl_len: 1,
		max_vl_num: 1, active_width: oneLane, active_speed: tenGigabits,
	}
	switch d.transport {
	case C.DARTER_SHM:
		attr.link_layer = C.IBV_LINK_LAYER_INFINIBAND
	case C.DARTER_ROCE:
		attr.port_cap_flags |= C.IBV_PORT_IP_BASED_GIDS
		attr.flags = C.IBV_QPF_GRH_REQUIRED
	}
	return 0
}
