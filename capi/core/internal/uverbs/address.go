//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"math"
	"net/netip"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/udpport"
	"github.com/darter-rdma/darter/verbs"
)

// AddressOf returns what a global ibv_ah_attr needs to stand for a path of a device from [DeviceOf].
func AddressOf(of *verbs.Device, path verbs.Path) (dgid verbs.GID, dlid uint16, sgidIndex uint8) {
	if d := deviceBehind(of); d != nil {
		sgidIndex = d.indexOf(path.Source)
	}
	return path.GID, udpport.LID(path.LID, path.UDPPort), sgidIndex
}

// pathOf converts an address. Service levels, rates and flow labels mean nothing to these transports.
func (d *device) pathOf(attr *C.struct_ibv_ah_attr) (path verbs.Path, err error) {
	if err := within("port_num", attr.port_num, portNumber, portNumber); err != nil {
		return path, err
	}
	if attr.is_global == 0 {
		if d.transport == C.DARTER_ROCE {
			return path, invalid("RoCE needs the peer's GID, with is_global; give the program the index of a GID, such as 0")
		}
		return verbs.Path{LID: uint16(attr.dlid)}, nil
	}
	route := &attr.grh
	path = verbs.Path{GID: *gidIn(&route.dgid), LID: uint16(attr.dlid), TrafficClass: uint8(route.traffic_class), HopLimit: uint8(route.hop_limit)}
	if path.Source, err = d.gidAt(uint32(route.sgid_index)); err == nil && path.Source == (verbs.GID{}) {
		err = invalid("sgid_index is %d, where the table has no GID", route.sgid_index)
	}
	if d.transport == C.DARTER_ROCE {
		path.GID, path.UDPPort = udpport.Split(path.GID, path.LID)
		path.LID = 0
	}
	return path, err
}

// An addressHandle is an ibv_ah.
type addressHandle struct {
	object
	ah    *verbs.AH
	pd    *domain
	group bool
}

//export uverbs_create_ah
func uverbs_create_ah(h C.darter_handle, attr *C.struct_ibv_ah_attr, public *C.struct_ibv_ah) C.int {
	pd := find[*domain](h)
	if pd == nil {
		return stale()
	}
	d, a := pd.owner.device, &addressHandle{pd: pd}
	if !d.Capabilities().Datagrams {
		return status(unsupported("iWARP has no datagrams"))
	}
	path, err := d.pathOf(attr)
	to := netip.AddrFrom16(path.GID)
	if a.group = to.IsMulticast(); a.group && to.Is4In6() != netip.AddrFrom16(path.Source).Is4In6() {
		path.Source = verbs.GID{} // programs name a group with no thought for its family
	}
	if err == nil {
		a.ah, err = pd.pd.NewAH(path)
	}
	if err != nil {
		return unmade(err)
	}
	a.place(pd.owner, rankQueue, cmem.Address(public))
	return enrol(a, &public.handle)
}

func (a *addressHandle) release(*C.struct_darter_events_due) error { return a.ah.Close() }

//export uverbs_init_ah_from_wc
func uverbs_init_ah_from_wc(h C.darter_handle, wc *C.struct_ibv_wc, grh *C.struct_ibv_grh, attr *C.struct_ibv_ah_attr) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	*attr = C.struct_ibv_ah_attr{dlid: wc.slid, sl: wc.sl, src_path_bits: wc.dlid_path_bits, port_num: portNumber}
	if wc.wc_flags&C.IBV_WC_GRH == 0 {
		return 0
	}
	header, _ := cmem.Slice(cmem.Member[byte](grh), verbs.GRHSize) // ReturnPath refuses nothing in place of one
	path, err := verbs.ReturnPath(verbs.Completion{}, header)
	if err != nil {
		return status(err)
	}
	index := s.device.indexOf(path.Source)
	attr.is_global = 1
	attr.grh = C.struct_ibv_global_route{sgid_index: C.uint8_t(index), hop_limit: math.MaxUint8, traffic_class: C.uint8_t(path.TrafficClass)}
	*gidIn(&attr.grh.dgid) = path.GID
	return 0
}
