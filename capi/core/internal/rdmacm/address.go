//go:build cgo && linux && rdmacore

package rdmacm

// #include "../../../verbs/cm_binding.h"
import "C"

import (
	"encoding/binary"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/cmid"
	"github.com/darter-rdma/darter/capi/core/internal/sockaddr"
	"github.com/darter-rdma/darter/capi/core/internal/uverbs"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// port is the one that every device has.
	port = 1
	// partition is the default one, which reads the same in either byte order.
	partition = 0xffff
)

// isGiven reports whether an optional address is there.
func isGiven(name *C.struct_sockaddr) bool {
	return name != nil && (!cmem.Readable(name) || name.sa_family != C.AF_UNSPEC)
}

// isNowhere reports whether an address that sockaddr.Read has taken has the mark DARTER_CM_NOWHERE.
func isNowhere(name *C.struct_sockaddr) bool {
	if name.sa_family == C.AF_INET {
		return binary.NativeEndian.Uint32(cmem.Member[syscall.RawSockaddrInet4](name).Zero[:]) == C.DARTER_CM_NOWHERE
	}
	return cmem.Member[syscall.RawSockaddrInet6](name).Flowinfo == C.DARTER_CM_NOWHERE
}

// pathOf returns the way to an identifier's peer, as far as addresses of IP tell it.
func pathOf(view cmid.View) verbs.Path {
	return verbs.Path{GID: view.Remote.Addr().As16(), Source: view.Local.Addr().As16(), TrafficClass: view.TrafficClass}
}

func addressOf(device *verbs.Device, path verbs.Path) C.struct_ibv_ah_attr {
	gid, lid, sourceIndex := uverbs.AddressOf(device, path)
	return C.struct_ibv_ah_attr{
		grh: C.struct_ibv_global_route{
			dgid: C.union_ibv_gid(gid), sgid_index: C.uint8_t(sourceIndex), hop_limit: C.uint8_t(path.HopLimit), traffic_class: C.uint8_t(path.TrafficClass),
		},
		dlid: C.uint16_t(lid), is_global: 1, port_num: port,
	}
}

// show brings the public fields of an identifier up to date.
func show(public *C.struct_rdma_cm_id, view cmid.View) {
	sockaddr.Write(&public.route.addr.anon0, view.Local)
	sockaddr.Write(&public.route.addr.anon1, view.Remote)
	device, found := devices[view.Device]
	if !found {
		return
	}
	if public.verbs == nil {
		public.verbs, public.pd, public.port_num = device.context, device.pd, port
	}
	if view.Device.Wire() == "iwarp" {
		return // which has no GIDs and no paths
	}
	path := pathOf(view)
	ends := C.struct_rdma_ib_addr{sgid: C.union_ibv_gid(path.Source), dgid: C.union_ibv_gid(path.GID), pkey: partition}
	*cmem.Member[C.struct_rdma_ib_addr](&public.route.addr.addr) = ends
	if view.Routed {
		record := &cmem.Member[C.struct_darter_cm_id](public).path
		*record = C.struct_ibv_sa_path_rec{
			sgid: ends.sgid, dgid: ends.dgid, pkey: partition, traffic_class: C.uint8_t(path.TrafficClass),
			mtu: C.uint8_t(device.mtu), reversible: 1, numb_path: 1,
		}
		public.route.path_rec, public.route.num_paths = record, 1
	}
}
