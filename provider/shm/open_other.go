//go:build !linux

package shm

import (
	"fmt"

	"github.com/darter-rdma/darter/verbs"
)

// Open returns an error that wraps [verbs.ErrUnsupported], since this system isn't Linux.
func Open(Options) (*verbs.Device, error) {
	return nil, fmt.Errorf("open shm: %w: it needs Linux, for its sealed shared memory and abstract sockets; use iwarp", verbs.ErrUnsupported)
}
