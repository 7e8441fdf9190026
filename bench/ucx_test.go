package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const perftestOutput = `iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr
1000,9.000,9.100,9.200,1.00,2.00,3,4
  1984126,0.101,0.110,0.120,69.36,63.58,9090909,8333333
`

func TestParsePerftest(t *testing.T) {
	if got, err := parsePerftest(perftestOutput); err != nil || got != (reading{0.101, 8333333}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "UCX ERROR", "1,2,3\n", "1,0.1.1,1,1,1,1,1,1\n"} {
		if got, err := parsePerftest(bad); err == nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}

func FuzzParsePerftest(f *testing.F) {
	f.Add(perftestOutput)
	f.Fuzz(func(t *testing.T, out string) {
		if r, err := parsePerftest(out); err == nil && !(r.microseconds >= 0 && r.perSecond >= 0) {
			t.Errorf("got %v", r)
		}
	})
}

func TestUCXGetsItsTunings(t *testing.T) {
	t.Setenv("UCX_RNDV_THRESH", "1")
	get := goal{Transport: "shm", UCXTest: "ucp_get", Size: 1 << 20, Window: 1}
	if got := strings.Join(testArgs(get), " "); got != "-t ucp_get -n 1889 -w 188 -s 1048576 -z -O 1" {
		t.Errorf("arguments %s", got)
	}
	strided := goal{Transport: "iwarp", UCXTest: "tag_bw", Size: 64 << 10, Blocks: 1024, Window: 32}
	if got := strings.Join(testArgs(strided), " "); got != "-t tag_bw -n 2647 -w 264 -s 64:1024 -D iov,iov -i 128 -O 32" {
		t.Errorf("arguments %s", got)
	}
	choices := tunings(get)
	if len(choices) != 2 || choices[0] != nil {
		t.Fatalf("tunings %v", choices)
	}
	env := (&exec.Cmd{Env: environment(get, choices[1])}).Environ()
	for setting, want := range map[string]bool{"UCX_TLS=posix,sysv": true, "UCX_TLS=sm": false, "UCX_RNDV_THRESH=1": false} {
		if slices.Contains(env, setting) != want {
			t.Errorf("%s: want present = %v", setting, want)
		}
	}
}

func TestMissingUCXSaysHowToInstall(t *testing.T) {
	t.Setenv("UCX_PREFIX", t.TempDir())
	if _, err := findPerftest(); err == nil || !strings.Contains(err.Error(), "-c conda-forge ucx=") {
		t.Errorf("got %v", err)
	}
}
