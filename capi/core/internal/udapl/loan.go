//go:build cgo && linux

package udapl

/*
#include "bridge.h"

static void free_bytes(unsigned char *p) { free(p); }
*/
import "C"

import (
	"reflect"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
)

// minPrivateData is the zeroed room around private data. Adapters pad it, and programs have come to read past its size.
const minPrivateData = 256

// allocate returns size zeroed bytes of C's memory. Like Go's allocator, it ends the process if there are none.
func allocate(size int) []byte {
	b := cmem.Trusted((*byte)(C.malloc(C.size_t(max(size, 1)))), max(size, 1))
	clear(b)
	return b
}

// loans are the blocks of C's memory that the program has been pointed at.
type loans []*byte

func (l loans) free() {
	for _, block := range l {
		C.free_bytes((*C.uchar)(block))
	}
}

// lend returns a zeroed array that the program may keep pointers into until the object is retired. The caller has owner.mu.
func lend[T any](o *object, n int) []T {
	b := allocate(n * int(reflect.TypeFor[T]().Size()))
	o.loans = append(o.loans, &b[0])
	return cmem.Trusted(cmem.Member[T](&b[0]), n)
}

// lendCopy is lend, for one value without pointers.
func lendCopy[T any](o *object, value T) *T {
	p := &lend[T](o, 1)[0]
	*p = value
	return p
}

func lendString(o *object, s string) *C.char {
	b := lend[byte](o, len(s)+1)
	copy(b, s)
	return cmem.Member[C.char](&b[0])
}

func lendPrivateData(o *object, data []byte) C.DAT_PVOID {
	b := lend[byte](o, max(len(data), minPrivateData))
	copy(b, data)
	return C.DAT_PVOID(cmem.Address(&b[0]))
}
