//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/dat"
)

// deliver converts an event, and stores it through the pointer at a place among the arguments.
func (d *dispatcher) deliver(event *dat.Event, out *C.DAT_EVENT, place int) C.DAT_RETURN {
	c := C.DAT_EVENT{event_number: C.DAT_EVENT_NUMBER(event.Kind), evd_handle: d.handle}
	s := success
	switch event.Kind {
	case dat.EventTransfer:
		transferEvent(event, &c)
	case dat.EventBind:
		*data[C.DAT_RMR_BIND_COMPLETION_EVENT_DATA](&c) = C.DAT_RMR_BIND_COMPLETION_EVENT_DATA{
			rmr_handle: handleOf(event.Detail.RMR), user_cookie: toContext(event.Cookie), status: C.DAT_DTO_COMPLETION_STATUS(event.Status),
		}
	case dat.EventSoftware:
		data[C.DAT_SOFTWARE_EVENT_DATA](&c).pointer = C.DAT_PVOID(event.Cookie)
	case dat.EventRequest, dat.EventDatagramRequest:
		s = d.owner.requestEvent(event.Detail.CR, &c)
	case dat.EventOverflow, dat.EventCatastrophic, dat.EventEPBroken, dat.EventLowWatermark, dat.EventHighWatermark:
		d.owner.asyncEvent(event, &c)
	default:
		s = d.owner.connectionEvent(event, &c)
	}
	if s == success && !cmem.Store(out, &c) {
		return badArgument(place)
	}
	return s
}

func data[T any](c *C.DAT_EVENT) *T { return cmem.Member[T](&c.event_data) }

func extension(c *C.DAT_EVENT) *C.DAT_IB_EXTENSION_EVENT_DATA {
	return cmem.Member[C.DAT_IB_EXTENSION_EVENT_DATA](&c.event_extension_data)
}

var extensionTypes = [...]C.DAT_IB_EXT_TYPE{
	dat.OpWriteImmediate:        C.DAT_IB_RDMA_WRITE_IMMED,
	dat.OpRecvWrite:             C.DAT_IB_RDMA_WRITE_IMMED_DATA,
	dat.OpFetchAdd:              C.DAT_IB_FETCH_AND_ADD,
	dat.OpCompareSwap:           C.DAT_IB_CMP_AND_SWAP,
	dat.OpRecvImmediate:         C.DAT_IB_RECV_IMMED_DATA,
	dat.OpSendDatagram:          C.DAT_IB_UD_SEND,
	dat.OpRecvDatagram:          C.DAT_IB_UD_RECV,
	dat.OpRecvDatagramImmediate: C.DAT_IB_RECV_IMMED_DATA,
}

func transferEvent(event *dat.Event, c *C.DAT_EVENT) {
	dto := data[C.DAT_DTO_COMPLETION_EVENT_DATA](c)
	*dto = C.DAT_DTO_COMPLETION_EVENT_DATA{
		ep_handle: handleOf(event.EP), user_cookie: toContext(event.Cookie), status: C.DAT_DTO_COMPLETION_STATUS(event.Status),
		transfered_length: C.DAT_SEG_LENGTH(event.Len), operation: C.DAT_DTOS(event.Op), //nolint:misspell // the standard's name
	}
	switch {
	case event.Op == dat.OpRecvInvalidate:
		dto.rmr_context = C.DAT_RMR_CONTEXT(event.Immediate)
	case event.Op >= C.DAT_DTO_EXTENSION_BASE:
		c.event_number = C.DAT_IB_DTO_EVENT
		x := extension(c)
		x._type, x.status = extensionTypes[event.Op], outcome(event.Status == dat.StatusSuccess)
		cmem.Member[C.DAT_IB_IMMED_DATA](&x.val).data = C.DAT_UINT32(event.Immediate)
	}
}

func outcome(ok bool) C.DAT_IB_STATUS {
	if ok {
		return C.DAT_OP_SUCCESS
	}
	return C.DAT_IB_OP_ERR
}

func (a *adapter) asyncEvent(event *dat.Event, c *C.DAT_EVENT) {
	logCause(event)
	async := data[C.DAT_ASYNCH_ERROR_EVENT_DATA](c)
	// A watermark has no event number of its own in DAT: its reason tells it from a failure.
	switch event.Kind {
	case dat.EventOverflow:
		async.dat_handle, async.reason = handleOf(event.Detail.EVD), C.DAT_EVD_OVERFLOW_ERROR
	case dat.EventEPBroken:
		async.dat_handle, async.reason = handleOf(event.EP), C.DAT_EP_OTHER_ERROR
	case dat.EventLowWatermark:
		c.event_number = C.DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR
		async.dat_handle, async.reason = handleOf(event.Detail.SRQ), C.DAT_SRQ_LOW_WATERMARK_EVENT
	case dat.EventHighWatermark:
		c.event_number = C.DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR
		async.dat_handle, async.reason = handleOf(event.EP), C.DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT
	default:
		async.dat_handle, async.reason = a.public(), C.DAT_IA_CATASTROPHIC_ERROR
	}
}

// logCause logs what a C event has no room for.
func logCause(event *dat.Event) {
	if err := event.Detail.Err; err != nil {
		logger.Load().Info("a DAT event reports a failure", "event", event.Kind, "error", err)
	}
}

func (a *adapter) connectionEvent(event *dat.Event, c *C.DAT_EVENT) C.DAT_RETURN {
	logCause(event)
	connection := data[C.DAT_CONNECTION_EVENT_DATA](c)
	connection.ep_handle = handleOf(event.EP)
	a.mu.Lock()
	defer a.mu.Unlock()
	e := find[*endpoint](connection.ep_handle)
	if e == nil || e.ep != event.EP {
		return success // it has been freed, and its private data with it
	}
	private := event.Detail.PrivateData
	connection.private_data_size = count(len(private))
	if event.Kind >= dat.EventDatagramRequest {
		return e.exchangeEvent(event, c)
	}
	if len(private) > 0 || event.Kind == dat.EventEstablished {
		connection.private_data = e.keepPrivateData(private)
	}
	return success
}
