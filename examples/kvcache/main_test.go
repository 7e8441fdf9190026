package main

import (
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/examples/internal/exampletest"
)

// TestMain lets the test program stand in for the second worker.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && !strings.HasPrefix(os.Args[1], "-") {
		main()
		return
	}
	m.Run()
}

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, transport string) {
		var out strings.Builder
		if err := run(t.Context(), &out); err != nil || out.String() != "24 blocks in each of 8 layers, 3072 KiB, arrived over "+transport+"\n" {
			t.Errorf("printed %q, and returned %v", &out, err)
		}
	})
}
