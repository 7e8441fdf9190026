//go:build cgo && linux

// Package udapl is the core's side of DAT's C libraries. It checks the program's handles and pointers, converts its structures, and
// calls package dat. The calls are those of capi/dat/binding.h, by the same names, and all are safe for concurrent use.
package udapl

// #cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter -Werror=incompatible-pointer-types
import "C"
