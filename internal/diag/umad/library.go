//go:build linux && (amd64 || arm64) && !noibverbs

package umad

import (
	"errors"
	"fmt"
	"structs"
	"sync"

	"github.com/ebitengine/purego"
)

// A name is a short string of C.
type name [20]byte

// portRecord mirrors umad_port_t.
type portRecord struct {
	_       structs.HostLayout
	_       name
	_       [5]uint32 // number, LID, LMC, and the manager's LID and service level
	state   uint32
	_       [3]uint32 // physical state, rate, capabilities
	_       uint64    // GID prefix
	guid    [8]byte
	_       uint32 // number of partition keys
	_       uint64 // where they are, until releasePort
	network name
}

// lib holds the library's functions. Most return a negative errno for a failure.
var lib struct {
	init         func() int32
	adapterNames func(names *name, room int32) int32
	portGUIDs    func(adapter *name, guids *uint64, room int32) int32
	getPort      func(adapter *name, number int32, port *portRecord) int32
	releasePort  func(port *portRecord) int32
	openPort     func(adapter string, number int32) int32
	closePort    func(fd int32) int32
	register     func(fd, class, version int32, rmppVersion uint8, methods *uint64) int32
	headerSize   func() uint64
	setAddress   func(buffer *buffer, lid, qp, serviceLevel int32, qkey uint32) int32
	send         func(fd, agent int32, buffer *buffer, length, timeoutMS, retries int32) int32
	receive      func(fd int32, buffer *buffer, length *int32, timeoutMS int32) int32
	status       func(buffer *buffer) int32
}

// load fills lib, for the life of the process.
var load = sync.OnceValue(func() error {
	handle, err := purego.Dlopen("libibumad.so.3", purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("%w: %w; install it as root (apt install libibumad3, or dnf install libibumad)", errors.ErrUnsupported, err)
	}
	if err := errors.Join(
		bind(handle, "umad_init", &lib.init),
		bind(handle, "umad_get_cas_names", &lib.adapterNames),
		bind(handle, "umad_get_ca_portguids", &lib.portGUIDs),
		bind(handle, "umad_get_port", &lib.getPort),
		bind(handle, "umad_release_port", &lib.releasePort),
		bind(handle, "umad_open_port", &lib.openPort),
		bind(handle, "umad_close_port", &lib.closePort),
		bind(handle, "umad_register", &lib.register),
		bind(handle, "umad_size", &lib.headerSize),
		bind(handle, "umad_set_addr", &lib.setAddress),
		bind(handle, "umad_send", &lib.send),
		bind(handle, "umad_recv", &lib.receive),
		bind(handle, "umad_status", &lib.status),
	); err != nil {
		return fmt.Errorf("%w: %w; install the libibumad of rdma-core", errors.ErrUnsupported, err)
	}
	if lib.init() < 0 {
		return errNoModule
	}
	return nil
})

func bind[Func any](handle uintptr, symbol string, function *Func) error {
	address, err := purego.Dlsym(handle, symbol)
	if err == nil {
		purego.RegisterFunc(function, address)
	}
	return err
}
