package main

import (
	"strings"
	"testing"
)

const (
	ibLatencies = ` #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   99% percentile[usec]
 8       100000          0.21           91.50        0.25     	       0.31        	0.52   		0.90
`
	ibRates = ` #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 1048576    2048             0.00               7812.50		   0.0078125
`
)

func TestParseIBTable(t *testing.T) {
	for out, want := range map[string]reading{ibLatencies: {microseconds: 0.25}, ibRates: {perSecond: 7812.5}} {
		if got, err := parseIBTable(out); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
	heading, _, _ := strings.Cut(ibRates, "\n")
	for _, bad := range []string{"", heading + "\n", heading + "\n 1 2 3 4 5.6.7\n", strings.ReplaceAll(ibLatencies, "usec", "cycles")} {
		if got, err := parseIBTable(bad); err == nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}

func FuzzParseIBTable(f *testing.F) {
	f.Add(ibLatencies)
	f.Add(ibRates)
	f.Fuzz(func(t *testing.T, out string) {
		if r, err := parseIBTable(out); err == nil && !(r.microseconds >= 0 && r.perSecond >= 0) {
			t.Errorf("got %v", r)
		}
	})
}

func TestMissingPerftestSaysHowToInstall(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := prepareUnmodified(t.Context(), darter{}); err == nil || !strings.Contains(err.Error(), "install the package perftest") {
		t.Errorf("got %v", err)
	}
}
