package main

import (
	"strings"
	"testing"

	"github.com/darter-rdma/darter/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, transport string) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || out.String() != "24 blocks in each of 8 layers, 3072 KiB, arrived over "+transport+"\n" {
			t.Errorf("printed %q, and returned %v", &out, err)
		}
	})
}
