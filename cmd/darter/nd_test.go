package main

import (
	"runtime"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/app/catalogue"
)

func TestNDRefusals(t *testing.T) {
	start(t, "nd instal").wantError(t, exitUsage, "did you mean install")
	start(t, `nd install C:\Program Files\darter-nd.dll`).wantError(t, exitUsage, "in quotes")
	if runtime.GOOS != "windows" {
		for _, command := range []string{"install", "remove", "list"} {
			start(t, "nd "+command).wantError(t, exitFailure, "only Windows")
		}
	}
}

func TestProvidersTable(t *testing.T) {
	var text strings.Builder
	err := printProviders(&text, []catalogue.Entry{
		{Name: "A\x1b", Version: 1, DLL: "a.dll"},
		{Name: "Darter", Version: 2, DLL: "b.dll", Problem: "it is gone"},
	})
	const want = `name    version  dll    state
A\x1b   1        a.dll  installed
Darter  2        b.dll  unusable: it is gone
`
	if err != nil || text.String() != want {
		t.Errorf("printed, with the error %v:\n%s", err, &text)
	}
}
