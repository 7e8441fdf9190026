//go:build cgo && windows

// Command nd is the Go half of darter-nd.dll, which make nd builds. Each of its exports serves one method of the front in
// capi/nd, which has checked the types of objects, and that pointers aren't null. The work is in package nd.
package main

// #include "bridge.h"
import "C"

import (
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/handle"
	"github.com/darter-rdma/darter/capi/core/internal/nd"
	"github.com/darter-rdma/darter/capi/core/internal/overlapped"
	"github.com/darter-rdma/darter/internal/logging"
)

func main() {}

type releaser interface{ Release() }

// An object is what a handle of the front's stands for.
type object struct {
	releaser
	file *overlapped.File // if it has overlapped calls
}

var objects = handle.NewNumbers[object](1 << 22)

// get returns a handle's object, or nil for handle zero.
func get[T releaser](h C.nd_handle) (value T) {
	if o := objects.Get(uint32(h)); o != nil {
		value, _ = o.releaser.(T)
	}
	return value
}

func result(status nd.Status) C.nd_status { return C.nd_status(int32(status)) }

// publish gives a new object a handle.
func publish(out *C.nd_handle, file *overlapped.File, value releaser, status nd.Status) C.nd_status {
	if status == nd.Success {
		if *out = C.nd_handle(objects.Add(&object{value, file})); *out != 0 {
			return result(nd.Success)
		}
		value.Release()
		status = nd.InsufficientResources
	}
	if file != nil {
		file.Close()
	}
	return result(status)
}

// publishOn makes and publishes an object whose overlapped calls go to a file.
func publishOn(out *C.nd_handle, handle C.nd_word, create func() (releaser, nd.Status)) C.nd_status {
	file, err := overlapped.Open(windows.Handle(handle))
	if err != nil {
		return result(nd.InvalidHandle)
	}
	value, status := create()
	return publish(out, file, value, status)
}

//export nd_release
func nd_release(h C.nd_handle) {
	o := objects.Get(uint32(h))
	objects.Release(uint32(h))
	if o.Release(); o.file != nil {
		o.file.Close()
	} else if _, isAdapter := o.releaser.(*nd.Adapter); isAdapter {
		overlapped.Sweep()
	}
}

//export nd_cancel
func nd_cancel(h C.nd_handle) {
	// A region's calls never wait.
	if waiting, ok := get[releaser](h).(interface{ Cancel() }); ok {
		waiting.Cancel()
	}
}

func call(h C.nd_handle, o unsafe.Pointer) nd.Call {
	return objects.Get(uint32(h)).file.Call((*windows.Overlapped)(o))
}

//export nd_overlapped_result
func nd_overlapped_result(o unsafe.Pointer, wait C.int) C.nd_status {
	return result(overlapped.Result((*windows.Overlapped)(o), wait != 0))
}

//export nd_complete_later
func nd_complete_later(handle C.nd_word, o unsafe.Pointer) C.nd_status {
	file, err := overlapped.Open(windows.Handle(handle))
	if err != nil {
		return result(nd.InvalidHandle)
	}
	defer file.Close()
	return succeed(file.Call((*windows.Overlapped)(o)))
}

// succeed reports a call that is already over as one that had to wait.
func succeed(c nd.Call) C.nd_status {
	c.Begin()
	c.Finish(nd.Success)
	return result(nd.Pending)
}

// complain prints an error that no status can convey, and that comes before there is a log.
func complain(err error) { fmt.Fprintln(logging.Stderr{}, "darter:", err) }

func address(p C.nd_input, size C.ulong) netip.AddrPort {
	const longest = 128 // SOCKADDR_STORAGE
	if p == nil {
		return netip.AddrPort{}
	}
	return nd.ParseAddress(cmem.Trusted((*byte)(p), int(min(size, longest))))
}

// fill copies all of value to a buffer, or none. Either way *size becomes its length.
func fill(p unsafe.Pointer, size *C.ulong, value []byte) nd.Status {
	room := *size
	switch *size = C.ulong(len(value)); {
	case room < *size:
		return nd.BufferOverflow
	case p == nil && len(value) > 0:
		return nd.InvalidArgument(1)
	}
	copy(cmem.Trusted((*byte)(p), len(value)), value)
	return nd.Success
}

func fillAddress(p unsafe.Pointer, size *C.ulong, get func() (netip.AddrPort, nd.Status)) C.nd_status {
	address, status := get()
	if status == nd.Success {
		status = fill(p, size, nd.AppendAddress(nil, address))
	}
	return result(status)
}
