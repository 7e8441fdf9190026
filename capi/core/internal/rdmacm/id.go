//go:build cgo && linux && rdmacore

package rdmacm

// #include "../../../verbs/cm_binding.h"
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmid"
	"github.com/darter-rdma/darter/capi/core/internal/sockaddr"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/verbs"
)

//export rdmacm_create_id
func rdmacm_create_id(public *C.struct_rdma_cm_id) C.int {
	channel := channels.get(public.channel)
	if channel == nil {
		return outcome("rdma_create_id", errUnknownChannel)
	}
	service := verbs.Reliable
	if public.ps == C.RDMA_PS_UDP {
		service = verbs.Datagram
	}
	register(public, channel.NewID(service))
	return 0
}

func register(public *C.struct_rdma_cm_id, id *cmid.ID) {
	ids.add(public, id)
	publics.add(id, public)
}

//export rdmacm_destroy_id
func rdmacm_destroy_id(public *C.struct_rdma_cm_id) C.int {
	return withID("rdma_destroy_id", public, func(id *cmid.ID) error {
		if err := id.Close(); err != nil {
			log.Info("an identifier was destroyed untidily", "cause", err)
		}
		ids.remove(public)
		publics.remove(id)
		return nil
	})
}

//export rdmacm_migrate
func rdmacm_migrate(public *C.struct_rdma_cm_id, to *C.struct_rdma_event_channel) C.int {
	return withID("rdma_migrate_id", public, func(id *cmid.ID) error {
		channel := channels.get(to)
		if channel == nil {
			return errUnknownChannel
		}
		id.Migrate(channel)
		return nil
	})
}

//export rdmacm_set_option
func rdmacm_set_option(public *C.struct_rdma_cm_id, name, value C.int) C.int {
	return withID("rdma_set_option", public, func(id *cmid.ID) error {
		switch name {
		case C.RDMA_OPTION_ID_REUSEADDR:
			return id.SetReuse(value != 0)
		case C.RDMA_OPTION_ID_AFONLY:
			return id.SetOnlyIPv6(value != 0)
		case C.RDMA_OPTION_ID_ACK_TIMEOUT:
			return id.SetAckTimeout(uint8(value))
		}
		id.SetTrafficClass(uint8(value)) // the front lets no other through
		return nil
	})
}

//export rdmacm_bind
func rdmacm_bind(public *C.struct_rdma_cm_id, name *C.struct_sockaddr) C.int {
	return withID("rdma_bind_addr", public, func(id *cmid.ID) error {
		addr, err := sockaddr.Read(name)
		if err != nil {
			return err
		}
		if err = id.Bind(addr); errors.Is(err, cmid.ErrLoopback) && isNowhere(name) && addr.Port() == 0 {
			err = id.BindWithoutDevice(addr)
		}
		if err == nil {
			show(public, id.View())
		}
		return explainLoopback(addr, err)
	})
}

// A program that probes its addresses is told once.
var loopbackExplained sync.Once

// explainLoopback passes an error on. It speaks up about a rule that no adapter has, and no errno tells of.
func explainLoopback(addr netip.AddrPort, err error) error {
	if errors.Is(err, cmid.ErrLoopback) {
		loopbackExplained.Do(func() {
			_, _ = fmt.Fprintf(logging.Stderr{}, "darter: refused to bind to %v, since a program may advertise what it can bind, and other hosts can't reach loopback; "+
				"use another address, or darter run --loopback\n", addr.Addr())
		})
	}
	return err
}

//export rdmacm_resolve_addr
func rdmacm_resolve_addr(public *C.struct_rdma_cm_id, from, to *C.struct_sockaddr) C.int {
	return withID("rdma_resolve_addr", public, func(id *cmid.ID) error {
		var source netip.AddrPort
		dest, err := sockaddr.Read(to)
		if err == nil && isGiven(from) {
			source, err = sockaddr.Read(from)
		}
		if err != nil {
			return err
		}
		return explainLoopback(source, id.ResolveAddr(source, dest))
	})
}

//export rdmacm_resolve_route
func rdmacm_resolve_route(public *C.struct_rdma_cm_id) C.int {
	return withID("rdma_resolve_route", public, (*cmid.ID).ResolveRoute)
}

//export rdmacm_join
func rdmacm_join(public *C.struct_rdma_cm_id, name *C.struct_sockaddr, sendOnly C.bool, context C.uintptr_t) C.int {
	return withID("rdma_join_multicast", public, func(id *cmid.ID) error {
		group, err := sockaddr.Read(name)
		if err != nil {
			return err
		}
		return id.Join(group.Addr(), bool(sendOnly), uintptr(context))
	})
}

//export rdmacm_leave
func rdmacm_leave(public *C.struct_rdma_cm_id, name *C.struct_sockaddr) C.int {
	return withID("rdma_leave_multicast", public, func(id *cmid.ID) error {
		group, err := sockaddr.Read(name)
		if err != nil {
			return err
		}
		return id.Leave(group.Addr())
	})
}
