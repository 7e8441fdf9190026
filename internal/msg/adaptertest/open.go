package adaptertest

import (
	"fmt"
	"testing"

	"github.com/darter-rdma/darter/verbs"
)

func openReal(_ *testing.T, name string) (*verbs.Device, error) {
	return nil, fmt.Errorf("%w: this build has no provider for %s", verbs.ErrUnsupported, name)
}
