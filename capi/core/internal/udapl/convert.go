//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"math"
	"net/netip"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/sockaddr"
	"github.com/darter-rdma/darter/dat"
)

// answer stores a call's result through the pointer at a place among its arguments.
func answer[T any](out *T, value T, place int) C.DAT_RETURN {
	if !cmem.Store(out, &value) {
		return badArgument(place)
	}
	return success
}

// optional is answer, for a result that the program needn't ask for.
func optional[T any](out *T, value T, place int) C.DAT_RETURN {
	if out == nil {
		return success
	}
	return answer(out, value, place)
}

func fromContext(c C.DAT_CONTEXT) uint64 { return binary.NativeEndian.Uint64(c[:]) }

func toContext(value uint64) (c C.DAT_CONTEXT) {
	binary.NativeEndian.PutUint64(c[:], value)
	return c
}

func count(n int) C.DAT_COUNT { return C.DAT_COUNT(min(n, math.MaxInt32)) }

func segmentLength(n int) C.DAT_SEG_LENGTH { return C.DAT_SEG_LENGTH(min(uint64(n), math.MaxUint32)) }

// bytesAt returns the program's bytes, whose size is at a place among the arguments, and whose address at the next.
func bytesAt(size C.DAT_COUNT, address C.DAT_PVOID, place int) ([]byte, C.DAT_RETURN) {
	if size < 0 || size > maxBytes {
		return nil, badArgument(place)
	}
	b, ok := cmem.Slice(cmem.At[byte](uintptr(address)), int32(size))
	if !ok {
		return nil, badArgument(place + 1)
	}
	return b, success
}

// maxBytes bounds private data, which every device bounds further, and the last message on a socket.
const maxBytes = 1 << 20

// fromAddress reads the socket address at a place among the arguments.
func fromAddress(p *C.struct_sockaddr, place int) (netip.AddrPort, C.DAT_RETURN) {
	switch address, err := sockaddr.Read(p); {
	case err == nil:
		return address, success
	case errors.Is(err, sockaddr.ErrUnreadable):
		return address, badArgument(place)
	default:
		return address, failure(dat.ErrInvalidAddress, dat.SubAddressUnsupported)
	}
}

// toAddress returns a socket address of either family, with room for both. That of the zero value has no family.
func toAddress(a netip.AddrPort) (room C.struct_sockaddr_in6) {
	sockaddr.Write(&room, a)
	return room
}

func asAddress(room *C.struct_sockaddr_in6) *C.struct_sockaddr {
	return cmem.Member[C.struct_sockaddr](room)
}
