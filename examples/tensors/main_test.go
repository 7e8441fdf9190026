package main

import (
	"io"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/examples/internal/exampletest"
)

func TestRun(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, transport string) {
		var out strings.Builder
		want := `"tiny" arrived over ` + transport + " with 9 tensors, of which 5 fill 2024 KiB of the arena\n"
		if err := run(t.Context(), &out, 2024<<10); err != nil || out.String() != want {
			t.Errorf("printed %q, and returned %v", &out, err)
		}
	})
}

func TestArenaTooSmall(t *testing.T) {
	exampletest.EachTransport(t, func(t *testing.T, _ string) {
		if err := run(t.Context(), io.Discard, 1<<20); err == nil || !strings.Contains(err.Error(), `no room for .Tensors["`) {
			t.Errorf("got %v", err)
		}
	})
}
