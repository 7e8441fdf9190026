package main

import (
	"strings"
	"testing"

	"github.com/darter-rdma/darter/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, transport string) {
		var out strings.Builder
		if err := run(t.Context(), &out, 100); err != nil || !strings.HasPrefix(out.String(), "100 round trips over "+transport) {
			t.Errorf("printed %q, and returned %v", &out, err)
		}
	})
}
