//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

// An exchange holds the private data of a datagram endpoint's connection event. The program knows it as the event's context.
type exchange struct{ object }

// A peer is what the program has in DAT_IB_ADDR_HANDLE.ah.
type peer struct {
	object
	ah *dat.AH
}

// exchangeEvent completes the connection event of a datagram endpoint. The caller has owner.mu.
func (e *endpoint) exchangeEvent(event *dat.Event, c *C.DAT_EVENT) C.DAT_RETURN {
	held := new(exchange)
	if s := e.owner.enrol(held, internalKind, &e.object, nil); s != success {
		return s
	}
	data[C.DAT_CONNECTION_EVENT_DATA](c).private_data = lendPrivateData(&held.object, event.Detail.PrivateData)
	x := extension(c)
	x.context, x.status = toContext(uint64(held.handle)), outcome(event.Kind == dat.EventDatagramEstablished)
	if event.Kind == dat.EventDatagramRejected {
		x._type = C.DAT_IB_UD_CONNECT_REJECT
		return success
	}
	attrs, err := event.Detail.AH.Query()
	if err != nil { // there is none, or the endpoint has just been freed
		c.event_number, x._type, x.status = C.DAT_IB_UD_CONNECTION_ERROR_EVENT, C.DAT_IB_UD_CONNECT_ERROR, outcome(false)
		return success
	}
	p := &peer{ah: event.Detail.AH}
	if s := e.owner.enrol(p, internalKind, &e.object, p.ah); s != success {
		return s
	}
	if x._type = C.DAT_IB_UD_REMOTE_AH; attrs.Passive {
		x._type = C.DAT_IB_UD_PASSIVE_REMOTE_AH
	}
	address := cmem.Member[C.DAT_IB_ADDR_HANDLE](&cmem.Member[[C.sizeof_DAT_IB_EXTENSION_EVENT_DATA]byte](x)[C.UDAPL_PEER_OFFSET])
	*peerHandle(address), address.qpn, address.ia_addr = p.handle, C.DAT_UINT32(attrs.QPN), toAddress(attrs.Remote)
	return success
}

func peerHandle(address *C.DAT_IB_ADDR_HANDLE) *C.DAT_HANDLE {
	return cmem.Member[C.DAT_HANDLE](&address.ah)
}

// findPeer returns the peer of the address at a place among the arguments.
func findPeer(address *C.DAT_IB_ADDR_HANDLE, place int) (*peer, C.DAT_RETURN) {
	if !cmem.Readable(address) {
		return nil, badArgument(place)
	}
	p := find[*peer](*peerHandle(address))
	if p == nil {
		return nil, badHandle(dat.SubHandle1 + dat.Subtype(place-1))
	}
	return p, success
}

//export udapl_free_peer
func udapl_free_peer(h C.DAT_HANDLE, address *C.DAT_IB_ADDR_HANDLE) C.DAT_RETURN {
	if find[*endpoint](h) == nil {
		return badHandle(dat.SubHandleEP)
	}
	p, s := findPeer(address, 2)
	if s != success {
		return s
	}
	return p.end(p.ah.Close())
}

//export udapl_free_exchange
func udapl_free_exchange(h, context C.DAT_HANDLE) C.DAT_RETURN {
	held := find[*exchange](context)
	switch {
	case find[*endpoint](h) == nil:
		return badHandle(dat.SubHandleEP)
	case held == nil:
		return badHandle(dat.SubHandle2)
	}
	return held.end(nil)
}
