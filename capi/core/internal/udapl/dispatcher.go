//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"context"
	"math"
	"time"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/lazy"
	"github.com/darter-rdma/darter/dat"
)

// subHandleEVD is for a dispatcher in no role. DAT has no subtype for that, and the system's registry uses this one.
const subHandleEVD = dat.SubHandleEVDRequest

const forever = math.MaxUint32

type dispatcher struct {
	object
	evd   *dat.EVD
	empty C.DAT_RETURN
}

func newDispatcher(evd *dat.EVD, streams dat.Streams) *dispatcher {
	d := &dispatcher{evd: evd, empty: failure(dat.ErrQueueEmpty, dat.NoSubtype)}
	// OpenFabrics' provider leaves the class out when it finds no completion, and programs compare the whole word.
	if streams&(dat.StreamTransfer|dat.StreamBind) != 0 {
		d.empty = C.DAT_QUEUE_EMPTY
	}
	return d
}

// optionalEVD returns the dispatcher of a handle that may be null, and whether it is either.
func optionalEVD(h C.DAT_HANDLE) (*dat.EVD, bool) {
	if d := find[*dispatcher](h); d != nil {
		return d.evd, true
	}
	return nil, h == 0
}

//export udapl_evd_create
func udapl_evd_create(h C.DAT_HANDLE, length C.DAT_COUNT, cnoHandle C.DAT_HANDLE, flags C.DAT_EVD_FLAGS, out *C.DAT_HANDLE) C.DAT_RETURN {
	a := find[*adapter](h)
	cno, valid := optionalCNO(cnoHandle)
	flags &^= C.DAT_EVD_EXTENSION_BASE // an extension's events go where the standard's would
	switch {
	case a == nil:
		return badHandle(dat.SubHandleIA)
	case length <= 0:
		return badArgument(2)
	case !valid:
		return badHandle(dat.SubHandleCNO)
	case flags == 0 || flags > math.MaxUint16:
		return badArgument(4)
	case !cmem.Writable(out):
		return badArgument(5)
	}
	evd, err := a.ia.NewEVD(dat.EVDOptions{Length: int(length), Streams: dat.Streams(flags), CNO: cno})
	if err != nil {
		return status(err)
	}
	return a.publish(newDispatcher(evd, dat.Streams(flags)), C.DAT_HANDLE_TYPE_EVD, evd, out)
}

//export udapl_evd_query
func udapl_evd_query(h C.DAT_HANDLE, _ C.DAT_EVD_PARAM_MASK, out *C.DAT_EVD_PARAM) C.DAT_RETURN {
	d := find[*dispatcher](h)
	if d == nil {
		return badHandle(subHandleEVD)
	}
	attrs, err := d.evd.Query()
	if err != nil {
		return status(err)
	}
	var enabled, waitable, config C.DAT_EVD_STATE = C.DAT_EVD_STATE_DISABLED, C.DAT_EVD_STATE_UNWAITABLE, C.DAT_EVD_STATE_CONFIG_THRESHOLD
	if attrs.Enabled {
		enabled = C.DAT_EVD_STATE_ENABLED
	}
	if attrs.Waitable {
		waitable = C.DAT_EVD_STATE_WAITABLE
	}
	if attrs.Notification&dat.Solicited != 0 {
		config = C.DAT_EVD_STATE_CONFIG_SOLICITED
	} else if attrs.Notification != 0 {
		config = C.DAT_EVD_STATE_CONFIG_NOTIFY
	}
	return answer(out, C.DAT_EVD_PARAM{
		ia_handle: d.owner.public(), evd_qlen: count(attrs.Length), evd_state: enabled | waitable | config,
		cno_handle: handleOf(attrs.CNO), evd_flags: C.DAT_EVD_FLAGS(attrs.Streams),
	}, 3)
}

func changeEVD(h C.DAT_HANDLE, change func(*dat.EVD) error) C.DAT_RETURN {
	d := find[*dispatcher](h)
	if d == nil {
		return badHandle(subHandleEVD)
	}
	return status(change(d.evd))
}

//export udapl_evd_resize
func udapl_evd_resize(h C.DAT_HANDLE, length C.DAT_COUNT) C.DAT_RETURN {
	return changeEVD(h, func(evd *dat.EVD) error { return evd.Resize(int(length)) })
}

//export udapl_evd_modify_cno
func udapl_evd_modify_cno(h, cnoHandle C.DAT_HANDLE) C.DAT_RETURN {
	return changeEVD(h, func(evd *dat.EVD) error {
		cno, valid := optionalCNO(cnoHandle)
		if !valid {
			return &dat.Error{Code: dat.ErrInvalidHandle, Subtype: dat.SubHandleCNO, Reason: "that is no notification object"}
		}
		return evd.SetCNO(cno)
	})
}

//export udapl_evd_enable
func udapl_evd_enable(h C.DAT_HANDLE) C.DAT_RETURN {
	return changeEVD(h, func(evd *dat.EVD) error { return evd.SetEnabled(true) })
}

//export udapl_evd_disable
func udapl_evd_disable(h C.DAT_HANDLE) C.DAT_RETURN {
	return changeEVD(h, func(evd *dat.EVD) error { return evd.SetEnabled(false) })
}

//export udapl_evd_set_unwaitable
func udapl_evd_set_unwaitable(h C.DAT_HANDLE) C.DAT_RETURN {
	return changeEVD(h, func(evd *dat.EVD) error { return evd.SetWaitable(false) })
}

//export udapl_evd_clear_unwaitable
func udapl_evd_clear_unwaitable(h C.DAT_HANDLE) C.DAT_RETURN {
	return changeEVD(h, func(evd *dat.EVD) error { return evd.SetWaitable(true) })
}

//export udapl_evd_post_se
func udapl_evd_post_se(h C.DAT_HANDLE, event *C.DAT_EVENT) C.DAT_RETURN {
	d := find[*dispatcher](h)
	switch {
	case d == nil:
		return badHandle(subHandleEVD)
	case !cmem.Readable(event) || event.event_number != C.DAT_SOFTWARE_EVENT:
		return badArgument(2)
	}
	return status(d.evd.Post(uint64(cmem.Member[C.DAT_SOFTWARE_EVENT_DATA](&event.event_data).pointer)))
}

//export udapl_evd_dequeue
func udapl_evd_dequeue(h C.DAT_HANDLE, out *C.DAT_EVENT) C.DAT_RETURN {
	d := find[*dispatcher](h)
	switch {
	case d == nil:
		return badHandle(subHandleEVD)
	case !cmem.Plausible(out):
		return badArgument(2)
	}
	var event dat.Event
	err := d.evd.Dequeue(&event)
	if err == dat.ErrQueueEmpty { //nolint:errorlint // the short way for an empty poll
		return d.empty
	}
	if err != nil {
		return status(err)
	}
	return d.deliver(&event, out, 2)
}

//export udapl_evd_wait
func udapl_evd_wait(h C.DAT_HANDLE, timeout C.DAT_TIMEOUT, threshold C.DAT_COUNT, out *C.DAT_EVENT, more *C.DAT_COUNT) C.DAT_RETURN {
	d := find[*dispatcher](h)
	switch {
	case d == nil:
		return badHandle(subHandleEVD)
	case !cmem.Plausible(out):
		return badArgument(4)
	case !cmem.Writable(more):
		return badArgument(5)
	}
	ctx := within(timeout)
	var event dat.Event
	left, err := d.evd.Wait(ctx, int(threshold), &event)
	stop(ctx)
	if *more = count(left); err != nil {
		return status(err)
	}
	return d.deliver(&event, out, 4)
}

// within returns the context for a wait, which the caller must stop.
func within(timeout C.DAT_TIMEOUT) context.Context {
	if timeout == forever {
		return context.Background()
	}
	return lazy.Start(time.Duration(timeout) * time.Microsecond)
}

func stop(ctx context.Context) {
	if timeout, ok := ctx.(*lazy.Timeout); ok {
		timeout.Stop()
	}
}

//export udapl_evd_free
func udapl_evd_free(h C.DAT_HANDLE) C.DAT_RETURN {
	d := find[*dispatcher](h)
	if d == nil {
		return badHandle(subHandleEVD)
	}
	return d.end(d.evd.Close())
}
