//go:build cgo && linux && rdmacore

package uverbs

// #include "bridge.h"
import "C"

import (
	"errors"
	"math/bits"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/udpport"
	"github.com/darter-rdma/darter/internal/hostaddr"
	"github.com/darter-rdma/darter/verbs"
)

const (
	// portNumber is that of a device's one port.
	portNumber = 1
	// maxGIDs is the length of RoCE's table. A host's further addresses aren't in it.
	maxGIDs = 64
	// portIndex is the place there of the first GID with the UDP port in it, if that is of IPv4.
	portIndex = maxGIDs - 1
	maxMTU    = 4096
)

// A port has a device's addresses. They are found at first need, since on RoCE that takes the UDP port.
type port struct {
	mu   sync.Mutex
	home verbs.QPAddress // without a queue pair's own part
	// An index keeps its meaning, so an address that the host loses stays, and one that it gains is appended.
	gids []verbs.GID
}

// A code of 1 is 256 bytes, and each further one doubles that.
func mtuCode(mtu uint16) C.enum_ibv_mtu { return C.enum_ibv_mtu(bits.Len16(mtu) - 8) }

func mtuBytes(code C.enum_ibv_mtu) uint16 { return 128 << code }

func (d *device) home() (verbs.QPAddress, error) {
	p := &d.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gids != nil {
		return p.home, nil
	}
	home, err := verbs.QPAddress{GID: verbs.GID{0xfe, 0x80, 15: 1}, MTU: maxMTU}, error(nil) // iWARP has no use for either
	if d.Capabilities().Datagrams {
		home, err = d.probe()
	}
	if err == nil {
		p.home, p.gids = home, []verbs.GID{home.GID}
		d.gatherGIDs()
	}
	return home, err
}

// probe returns the address of a queue pair that it makes for the purpose.
func (d *device) probe() (_ verbs.QPAddress, err error) {
	pd, err := d.NewPD()
	if err != nil {
		return verbs.QPAddress{}, err
	}
	defer func() { err = errors.Join(err, pd.Close()) }()
	cq, err := d.NewCQ(verbs.CQOptions{Depth: 1})
	if err != nil {
		return verbs.QPAddress{}, err
	}
	defer func() { err = errors.Join(err, cq.Close()) }()
	qp, err := pd.NewQP(verbs.QPOptions{Type: verbs.Datagram, SendCQ: cq, SendDepth: 1, RecvDepth: 1})
	if err != nil {
		return verbs.QPAddress{}, err
	}
	defer func() { err = errors.Join(err, qp.Close()) }()
	return qp.Address()
}

// gatherGIDs adds those that are new to the table. The caller has the port's lock.
func (d *device) gatherGIDs() {
	p := &d.port
	present, _ := d.GIDs() // then there are no new ones
	for _, gid := range present {
		if len(p.gids) < min(d.gidTableLen(), portIndex) && !slices.Contains(p.gids, gid) {
			p.gids = append(p.gids, gid)
		}
	}
}

func (d *device) gidTableLen() int {
	if d.transport == C.DARTER_ROCE {
		return maxGIDs
	}
	return 1
}

// gidAt returns an entry of the table as package verbs knows it, or zeros for an empty one.
func (d *device) gidAt(index uint32) (verbs.GID, error) {
	if _, err := d.home(); err != nil {
		return verbs.GID{}, err
	}
	d.port.mu.Lock()
	defer d.port.mu.Unlock()
	switch first := d.port.gids[0]; {
	case index < uint32(len(d.port.gids)):
		return d.port.gids[index], nil
	case index == portIndex && netip.AddrFrom16(first).Is4In6():
		return first, nil
	}
	return verbs.GID{}, within("the index of a GID", index, 0, d.gidTableLen()-1)
}

// indexOf returns the place of a GID in the table, or else that of the first.
func (d *device) indexOf(gid verbs.GID) uint8 {
	if _, err := d.home(); err != nil || gid == (verbs.GID{}) {
		return 0
	}
	d.port.mu.Lock()
	defer d.port.mu.Unlock()
	if !slices.Contains(d.port.gids, gid) {
		d.gatherGIDs()
	}
	return uint8(max(slices.Index(d.port.gids, gid), 0))
}

func gidIn(gid *C.union_ibv_gid) *verbs.GID { return cmem.Member[verbs.GID](gid) }

//export uverbs_query_gid
func uverbs_query_gid(h C.darter_handle, index C.uint32_t, entry *C.struct_ibv_gid_entry) C.int {
	s := find[*session](h)
	if s == nil {
		return stale()
	}
	gid, err := s.device.gidAt(uint32(index))
	switch {
	case err != nil:
		return status(err)
	case gid == verbs.GID{}:
		return C.int(syscall.ENODATA)
	}
	*entry = C.struct_ibv_gid_entry{gid_index: index, port_num: portNumber, gid_type: C.IBV_GID_TYPE_IB}
	if s.device.transport == C.DARTER_ROCE {
		entry.gid_type = C.IBV_GID_TYPE_ROCE_V2
		if link, err := hostaddr.InterfaceOf(netip.AddrFrom16(gid)); err == nil {
			entry.ndev_ifindex = C.uint32_t(link.Index)
		}
	}
	if index == portIndex {
		home, _ := s.device.home() // gidAt has found it
		gid = udpport.Join(gid, home.UDPPort)
	}
	*gidIn(&entry.gid) = gid
	return 0
}
