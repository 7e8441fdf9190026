package diag_test

import (
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestPrintingOptionsHidesTheSecret(t *testing.T) {
	rig.HidesSecret(t, func(secret []byte) any { return diag.ClusterOptions{Secret: secret} })
}
