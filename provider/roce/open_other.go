//go:build !linux

package roce

import (
	"fmt"

	"github.com/darter-rdma/darter/verbs"
)

// Open returns an error that wraps [verbs.ErrUnsupported], since this system isn't Linux.
func Open(Options) (*verbs.Device, error) {
	return nil, fmt.Errorf("open roce: %w: it needs Linux, for its batches of UDP packets and reports of their errors; use iwarp", verbs.ErrUnsupported)
}
