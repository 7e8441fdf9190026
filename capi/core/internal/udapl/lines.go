//go:build cgo && linux

package udapl

// #include "bridge.h"
import "C"

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/darter-rdma/darter/capi/core/internal/cmem"
	"github.com/darter-rdma/darter/capi/core/internal/environ"
	"github.com/darter-rdma/darter/internal/app/registry"
	"github.com/darter-rdma/darter/internal/datconf"
)

// config is read once, for both versions of the registry.
var config = sync.OnceValue(func() datconf.Config {
	environ.Refresh()
	c := registry.Load(os.Getenv)
	for _, problem := range c.Problems {
		say("", problem)
	}
	return c
})

//export udapl_read_lines
func udapl_read_lines() (first *C.struct_darter_dat_line) {
	c := config()
	for _, entry := range slices.Backward(c.Entries) {
		origin := "a built-in entry"
		if entry.Line > 0 {
			origin = fmt.Sprintf("%s:%d", c.Path, entry.Line)
		}
		line := cmem.Member[C.struct_darter_dat_line](&allocate(C.sizeof_struct_darter_dat_line)[0])
		*line = C.struct_darter_dat_line{
			next: first, origin: C.CString(origin),
			name: C.CString(entry.Name), library: C.CString(entry.Library), params: C.CString(entry.IAParams),
			major: C.uint32_t(entry.API.Major), minor: C.uint32_t(entry.API.Minor),
			thread_safe: C.bool(entry.ThreadSafe), is_darter: C.bool(entry.IsDarter()),
		}
		first = line
	}
	return first
}

//export udapl_explain
func udapl_explain(name *C.char, major, minor C.uint32_t) {
	if _, err := config().Lookup(C.GoString(name), datconf.Version{Major: uint32(major), Minor: uint32(minor)}); err != nil {
		say("", err)
	}
}
