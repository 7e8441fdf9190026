//go:build cgo && windows

package main

// #include "bridge.h"
import "C"

import (
	"sync"
	"unsafe"

	"github.com/darter-rdma/darter/capi/core/internal/nd"
	"github.com/darter-rdma/darter/capi/core/internal/overlapped"
	"github.com/darter-rdma/darter/internal/logging"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// provider returns the process's one, or nil if the environment is wrong.
var provider = sync.OnceValue(func() *nd.Provider {
	p, err := nd.NewProvider(openDevice, logging.Stderr{})
	if err != nil {
		complain(err)
	}
	return p
})

func openDevice() (*verbs.Device, error) {
	// NetworkDirect promises that an empty shared receive queue ends no connection.
	device, err := iwarp.Open(iwarp.Options{AwaitReceives: true})
	if err != nil {
		complain(err)
	}
	return device, err
}

//export nd_start
func nd_start() C.nd_status {
	if provider() == nil {
		return result(nd.Unsuccessful)
	}
	return result(nd.Success)
}

//export nd_address_list
func nd_address_list(list unsafe.Pointer, size *C.ulong) C.nd_status {
	addrs, status := provider().Addresses()
	if status == nd.Success {
		status = fill(list, size, nd.AddressList(uint64(uintptr(list)), addrs))
	}
	return result(status)
}

//export nd_resolve
func nd_resolve(p C.nd_input, size C.ulong, id *C.ulonglong) C.nd_status {
	status := provider().Resolve(address(p, size).Addr())
	if status == nd.Success {
		*id = C.ulonglong(nd.AdapterID)
	}
	return result(status)
}

//export nd_open_adapter
func nd_open_adapter(id C.ulonglong, out *C.nd_handle) C.nd_status {
	adapter, status := provider().OpenAdapter(uint64(id))
	return publish(out, nil, adapter, status)
}

//export nd_report_leaks
func nd_report_leaks(adapter C.nd_handle) { get[*nd.Adapter](adapter).ReportLeaks() }

//export nd_create_file
func nd_create_file(out *C.nd_word) C.nd_status {
	file, err := overlapped.Create()
	if err != nil {
		complain(err)
		return result(nd.InsufficientResources)
	}
	*out = C.nd_word(file)
	return result(nd.Success)
}

//export nd_query
func nd_query(adapter C.nd_handle, info unsafe.Pointer) C.nd_status {
	return result(get[*nd.Adapter](adapter).Query((*nd.Info)(info)))
}

//export nd_create_cq
func nd_create_cq(adapter C.nd_handle, file C.nd_word, depth C.ulong, out *C.nd_handle) C.nd_status {
	return publishOn(out, file, func() (releaser, nd.Status) { return get[*nd.Adapter](adapter).NewCompletionQueue(uint32(depth)) })
}

//export nd_create_srq
func nd_create_srq(adapter C.nd_handle, file C.nd_word, depth, pieces, threshold C.ulong, out *C.nd_handle) C.nd_status {
	return publishOn(out, file, func() (releaser, nd.Status) {
		return get[*nd.Adapter](adapter).NewSharedQueue(uint32(depth), uint32(pieces), uint32(threshold))
	})
}

//export nd_create_region
func nd_create_region(adapter C.nd_handle, file C.nd_word, out *C.nd_handle) C.nd_status {
	return publishOn(out, file, func() (releaser, nd.Status) { return get[*nd.Adapter](adapter).NewRegion(), nd.Success })
}

//export nd_create_window
func nd_create_window(adapter C.nd_handle, out *C.nd_handle) C.nd_status {
	window, status := get[*nd.Adapter](adapter).NewWindow()
	return publish(out, nil, window, status)
}

//export nd_create_qp
func nd_create_qp(adapter, receiveQueue, initiatorQueue, shared C.nd_handle, context C.nd_word,
	receiveDepth, initiatorDepth, receivePieces, initiatorPieces, inlineSize C.ulong, out *C.nd_handle,
) C.nd_status {
	qp, status := get[*nd.Adapter](adapter).NewQueuePair(nd.QueuePairOptions{
		ReceiveQueue: get[*nd.CompletionQueue](receiveQueue), InitiatorQueue: get[*nd.CompletionQueue](initiatorQueue),
		Shared: get[*nd.SharedQueue](shared), Context: uint64(context),
		ReceiveDepth: uint32(receiveDepth), InitiatorDepth: uint32(initiatorDepth),
		ReceivePieces: uint32(receivePieces), InitiatorPieces: uint32(initiatorPieces), Inline: uint32(inlineSize),
	})
	return publish(out, nil, qp, status)
}

//export nd_create_connector
func nd_create_connector(adapter C.nd_handle, file C.nd_word, out *C.nd_handle) C.nd_status {
	return publishOn(out, file, func() (releaser, nd.Status) { return get[*nd.Adapter](adapter).NewConnector(), nd.Success })
}

//export nd_create_listener
func nd_create_listener(adapter C.nd_handle, file C.nd_word, out *C.nd_handle) C.nd_status {
	return publishOn(out, file, func() (releaser, nd.Status) { return get[*nd.Adapter](adapter).NewListener(), nd.Success })
}
