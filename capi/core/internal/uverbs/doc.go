//go:build cgo && linux && rdmacore

// Package uverbs is the core's side of libibverbs. It converts the program's structures, and calls package verbs. The calls are
// those of capi/verbs/binding.h, by the same names. They and the exported functions are safe for concurrent use.
//
// It needs rdma-core's headers, and so is built only with the tag rdmacore.
package uverbs

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter -Werror=incompatible-pointer-types
import "C"
