//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

// The version of the provider, as in the "darter.1.0" of its lines.
const providerMajor, providerMinor = 1, 0

// minMTU is the least of InfiniBand's, which programs take for a size of buffer on transports without datagrams too.
const minMTU = 256

//export udapl_ia_query
func udapl_ia_query(h C.DAT_HANDLE, async *C.DAT_HANDLE, iaMask C.DAT_IA_ATTR_MASK, iaAttr *C.DAT_IA_ATTR,
	providerMask C.DAT_PROVIDER_ATTR_MASK, providerAttr *C.DAT_PROVIDER_ATTR,
) C.DAT_RETURN {
	a := find[*adapter](h)
	if a == nil {
		return badHandle(dat.SubHandleIA)
	}
	s := optional(async, a.async, 2)
	if s == success && iaMask != 0 {
		s = answer(iaAttr, a.iaAttr(), 4)
	}
	if s == success && providerMask != 0 {
		s = answer(providerAttr, a.providerAttr(), 6)
	}
	return s
}

func toName(s string) (name [C.DAT_NAME_MAX_LENGTH]C.char) {
	copy(cmem.Trusted(cmem.Member[byte](&name), len(name)-1), s)
	return name
}

func (a *adapter) iaAttr() C.DAT_IA_ATTR {
	limits := &a.attrs.Limits
	segments, reads := count(min(limits.Pieces, C.DARTER_DAT_SEGMENTS)), count(limits.Reads)
	allReads := count(limits.Reads * limits.QueuePairs)
	return C.DAT_IA_ATTR{
		adapter_name: toName(cmp.Or(a.attrs.Adapter, a.attrs.Name)), vendor_name: toName("Darter"), ia_address_ptr: a.address,

		max_eps: count(limits.QueuePairs), max_dto_per_ep: count(limits.QueueDepth),
		max_message_size: segmentLength(limits.MessageSize), max_rdma_size: segmentLength(limits.MessageSize),
		max_iov_segments_per_dto: segments, max_iov_segments_per_rdma_write: segments,
		max_iov_segments_per_rdma_read: min(segments, count(limits.ReadPieces)),

		max_rdma_read_per_ep_in: reads, max_rdma_read_per_ep_out: reads, max_rdma_read_in: allReads, max_rdma_read_out: allReads,
		max_rdma_read_per_ep_in_guaranteed: C.DAT_TRUE, max_rdma_read_per_ep_out_guaranteed: C.DAT_TRUE,

		max_evds: count(limits.CompletionQueues), max_evd_qlen: count(limits.CQDepth),

		max_pzs: count(limits.Domains), max_lmrs: count(limits.Regions), max_rmrs: count(limits.Windows),
		max_lmr_block_size: math.MaxUint32, max_lmr_virtual_address: math.MaxUint64, max_rmr_target_address: math.MaxUint64,
		zb_supported: boolean(a.attrs.Capabilities.ChosenAddresses),

		max_srqs: count(limits.SharedReceiveQueues), max_ep_per_srq: count(limits.QueuePairs), max_recv_per_srq: count(limits.QueueDepth),

		extension_supported: C.DAT_EXTENSION_IB, extension_version: C.DAT_IB_EXTENSION_VERSION,
	}
}

func (a *adapter) providerAttr() C.DAT_PROVIDER_ATTR {
	// The system's registry takes the version and the thread safety for the key of the entry that it is to unload.
	key := &a.entry.info
	attr := C.DAT_PROVIDER_ATTR{
		provider_name: toName("darter"), provider_version_major: providerMajor, provider_version_minor: providerMinor,
		dapl_version_major: key.dapl_version_major, dapl_version_minor: key.dapl_version_minor, is_thread_safe: key.is_thread_safe,

		lmr_mem_types_supported: C.DAT_MEM_TYPE_VIRTUAL | C.DAT_MEM_TYPE_LMR | C.DAT_MEM_TYPE_SHARED_VIRTUAL,
		pz_support:              C.DAT_PZ_UNIQUE, rmr_scope_supported: C.DAT_RMR_SCOPE_ANY, optimal_buffer_alignment: C.DAT_OPTIMAL_ALIGNMENT,

		iov_ownership_on_return: C.DAT_IOV_CONSUMER, completion_flags_supported: allFlags, dat_qos_supported: allQOS,
		max_private_data_size: count(a.attrs.PrivateData), ep_creator: C.DAT_PSP_CREATES_EP_IFASKED,

		// Each digit stands for one watermark, or one count of a query.
		srq_supported:            boolean(a.attrs.Capabilities.SharedReceive),
		srq_watermarks_supported: 0x111, srq_info_supported: 0x11, ep_recv_info_supported: 0x11,

		num_provider_specific_attr: count(len(a.features)), provider_specific_attr: &a.features[0],
	}
	for i := range attr.evd_stream_merging_supported {
		for j := range attr.evd_stream_merging_supported[i] {
			attr.evd_stream_merging_supported[i][j] = C.DAT_TRUE
		}
	}
	return attr
}

// lendFeatures makes the named attributes by which programs decide what to use. The caller has a.mu.
func (a *adapter) lendFeatures() {
	can := &a.attrs.Capabilities
	features := [][2]string{
		{"DAT_IB_PROVIDER_NAME", strings.ToUpper(a.attrs.Method.String())},
		{"DAT_IB_DEVICE_NAME", cmp.Or(a.attrs.Adapter, a.attrs.Transport)},
		{"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
		{"DAT_IB_TRANSPORT_MTU", strconv.Itoa(max(a.attrs.Limits.DatagramSize, minMTU))},
		{"DARTER_TRANSPORT", a.attrs.Transport},
	}
	// A missing feature has no attribute, since some programs look only for the name.
	for _, feature := range []struct {
		name    string
		present bool
	}{
		{"DAT_IB_RDMA_READ", true},
		{C.DAT_EXTENSION_ATTR, true},
		{C.DAT_IB_ATTR_FETCH_AND_ADD, can.Atomics},
		{C.DAT_IB_ATTR_CMP_AND_SWAP, can.Atomics},
		{C.DAT_IB_ATTR_IMMED_DATA, can.WriteImmediate},
		{C.DAT_IB_ATTR_UD, can.Datagrams},
		{C.DAT_IB_ATTR_COUNTERS, true},
		{C.DAT_IW_ATTR_SSP, can.Sockets},
	} {
		if feature.present {
			features = append(features, [2]string{feature.name, "TRUE"})
		}
	}
	a.features = lend[C.DAT_NAMED_ATTR](&a.object, len(features))
	for i, feature := range features {
		a.features[i] = C.DAT_NAMED_ATTR{name: lendString(&a.object, feature[0]), value: lendString(&a.object, feature[1])}
	}
}
