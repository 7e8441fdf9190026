package display_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/diag/display"
	"github.com/darter-rdma/darter/internal/diag/hostlist"
)

func TestScaled(t *testing.T) {
	for figure, want := range map[float64]string{0: "0 B/s", 0.25: "0.25 B/s", 999.4: "999 B/s", 999.5: "1 kB/s", 12.54e9: "12.5 GB/s"} {
		if got := display.Scaled(&figure, "B/s"); got != want {
			t.Errorf("%g: got %q, want %q", figure, got, want)
		}
	}
	if got := display.Scaled(nil, "B/s"); got != "-" {
		t.Errorf("an unknown figure is %q", got)
	}
}

var folds = map[string]string{
	"":                                       "",
	"node03,node01,login,node02,node05":      "node[01-03,05],login",
	"n9,n10,n11,n10,n":                       "n[9-11],n",
	"n099,n100,n1,n01":                       "n[1,01,099-100]",
	"r1n1-ib.lab2,r1n2-ib.lab2,r2n1-ib.lab2": "r1n[1-2]-ib.lab2,r2n1-ib.lab2",
	"10.0.0.1:80,10.0.0.2:80,10.0.1.3:80":    "10.0.0.[1-2]:80,10.0.1.3:80",
}

func TestNames(t *testing.T) {
	for names, want := range folds {
		if got := display.Names(strings.Split(names, ",")); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}

// Folded names can be given to --hosts.
func FuzzNames(f *testing.F) {
	for names := range folds {
		f.Add(names)
	}
	f.Fuzz(func(t *testing.T, list string) {
		if strings.Contains(list, "@") {
			return // it names a file
		}
		names, err := hostlist.Parse(list)
		if err != nil {
			return
		}
		folded := display.Names(names)
		again, err := hostlist.Parse(folded)
		slices.Sort(names)
		slices.Sort(again)
		if err != nil || !slices.Equal(names, again) {
			t.Errorf("%q folds to %q, which reads as %q: %v", names, folded, again, err)
		}
	})
}
