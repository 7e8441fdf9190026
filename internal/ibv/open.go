//go:build linux && (amd64 || arm64) && !noibverbs

package ibv

import (
	"fmt"

	"github.com/ebitengine/purego"
)

// open loads a library, and returns the way to its functions, which gives zero for one that it lacks.
func open(library string) (lookUp func(name string) function, _ error) {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%w; install rdma-core as root (apt install ibverbs-providers librdmacm1, "+
			"or dnf install libibverbs librdmacm)", err)
	}
	return func(name string) function {
		address, _ := purego.Dlsym(handle, name)
		return function(address)
	}, nil
}
