//go:build cgo && linux

// Command core is libdarter-core.so: the one Go runtime behind all of Darter's C libraries. They
// load it at first use. Build it with make capi, which adds settings that it needs.
package main

import _ "github.com/darter-rdma/darter/capi/core/internal/udapl"

func main() {}
