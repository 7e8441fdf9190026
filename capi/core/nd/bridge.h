/* The types of the calls from the front into Go. cgo declares the calls themselves. */
#ifndef DARTER_ND_BRIDGE_H
#define DARTER_ND_BRIDGE_H

#include <stdint.h>

typedef long nd_status;       /* an HRESULT */
typedef uint32_t nd_handle;   /* an object in Go, or zero */
typedef uintptr_t nd_word;    /* a context, a HANDLE or an address, which Go's collector must not take for a pointer */
typedef const void *nd_input; /* what Go only reads, during the call */

#endif
