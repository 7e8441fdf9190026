package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// datLine returns a line of dat.conf, whose first four fields are given as one.
func datLine(start, library, params string) string {
	return fmt.Sprintf("%s %q any.1.0 %q \"\"\n", start, library, params)
}

func TestDATCheck(t *testing.T) {
	folder := fakeLibraries(t)
	ours, path := filepath.Join(folder, "libdarter-dat.so"), filepath.Join(folder, "dat.conf")
	ofed := func(name string) string { return writeFile(t, filepath.Join(folder, name), "", 0o600) }
	const usual = " u2.0 nonthreadsafe default"
	var clean, all strings.Builder
	var want []string
	for i, c := range []struct{ line, says string }{
		{"\ufeff# saved on Windows\n", "byte-order mark"},
		{"\r\n", "carriage return"},
		{datLine("good"+usual, ours, "roce ucm 127.0.0.1"), ""},
		{datLine("good u2.0 threadsafe default", ours, "shm"), ""},
		{datLine("good u1.2 threadsafe default", ours, "iwarp 127.0.0.1"), ""},
		{datLine("good u2.0 nonthreadsafe nondefault", "/absent", ""), ""},
		{datLine("good"+usual, ours, "shm"), "line 3 has that name"},
		{datLine("shy u2.0 threadsafe default", ours, "shm"), "write nonthreadsafe"},
		{datLine("spare"+usual, "/absent/libdarter-dat.so", "shm"), "is missing"},
		{datLine("spare"+usual, ours, "shm"), ""},
		{datLine("cached"+usual, "libc.so.6", ""), ""},
		{datLine("uncached"+usual, "libabsent.so.2", ""), "loader's path"},
		{datLine("relative"+usual, "~/libdarter-dat.so", "shm"), "full path"},
		{datLine("method"+usual, ours, "iwarp ucm"), "use cma"},
		{datLine("address"+usual, ours, "iwarp 203.0.113.77"), "not an address of this host"},
		{datLine("adapter"+usual, ours, "ibverbs absent0"), "ibverbs"},
		{datLine("ofa-scm"+usual, ofed("libdaploscm.so.2"), "absent0 1"), `no adapter "absent0"`},
		{datLine("ofa-cma"+usual, ofed("libdaplofa.so.2"), "ib999 0"), `no interface "ib999"`},
		{datLine("ofa-host"+usual, ofed("libdaplofa.so.2"), "node1-ib 0"), ""},
		{"\x1b[2J", `"\x1b[2J" has a control character`},
	} {
		if all.WriteString(c.line); c.says == "" {
			clean.WriteString(c.line)
		} else {
			want = append(want, fmt.Sprintf("%s:%d: ", path, i+1), c.says)
		}
	}
	p := startWith(t, "dat", "check", writeFile(t, path, all.String(), 0o600))
	p.wantError(t, exitFailure, fmt.Sprintf(": %d", len(want)/2))
	for line := range strings.Lines(p.stdout.String()) {
		if len(want) == 0 || !strings.HasPrefix(line, want[0]) || !strings.Contains(line, want[1]) {
			t.Fatalf("said %q, but the next should be of %q", line, want)
		}
		want = want[2:]
	}
	if len(want) > 0 {
		t.Errorf("missed %q", want)
	}

	p = startWith(t, "dat", "check", writeFile(t, path, clean.String(), 0o600))
	p.wantStatus(t, 0)
	rig.WantText(t, p.stdout.String(), "no mistakes; entries in use: 6")
	for args, says := range map[string]string{"dat check": "one file", "dat chek": "did you mean check?", "dat list x": "no arguments"} {
		start(t, args).wantError(t, exitUsage, says)
	}
	start(t, "dat check /absent").wantError(t, exitFailure, "no such file")
	start(t, "dat check /dev/zero").wantError(t, exitFailure, "mistakes")
}

func TestDATList(t *testing.T) {
	folder := fakeLibraries(t)
	t.Setenv("DARTER_ROCE_ADDR", "127.0.0.9")
	t.Setenv("DAT_OVERRIDE", writeFile(t, filepath.Join(folder, "dat.conf"),
		datLine("darter-iwarp u2.0 nonthreadsafe default", folder+"/libdarter-dat.so", "iwarp ucm")+
			datLine("right\u202eleft u2.0 nonthreadsafe default", "libc.so.6", "a")+"faulty", 0o600))
	rig.WantText(t, output(t, "dat list"), `right\u202eleft`, "built in", "fails: ", "dat.conf:3: ", "for C programs: "+folder)

	states := func(args ...string) (got []string) {
		var report struct {
			Version  int `json:"schema_version"`
			Entries  []struct{ Name, API, State, Reason string }
			Problems []struct{ Line int }
		}
		p := startWith(t, append(args, "dat", "list", "--json")...)
		p.wantStatus(t, 0)
		rig.Check(t, json.Unmarshal([]byte(p.stdout.String()), &report))
		for _, e := range report.Entries {
			if got = append(got, e.Name+" "+e.API+" "+e.State); (e.State == "fails") != (e.Reason != "") {
				t.Errorf("%+v", e)
			}
		}
		if report.Version != 1 || len(report.Problems) != 1 || report.Problems[0].Line != 3 {
			t.Errorf("%+v", report)
		}
		return got
	}
	if got, want := states(), []string{
		"darter-iwarp 2.0 fails", "right\u202eleft 2.0 untried", "darter-shm 2.0 opens", "darter-shm 1.2 opens",
		"darter-iwarp 1.2 opens", "darter-roce 2.0 opens", "darter-roce 1.2 opens",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := states("run", "--transport", "shm", program); !slices.Contains(got, "ofa-v2-ib0 2.0 opens") || slices.Contains(got, "darter-roce 2.0 opens") {
		t.Errorf("under darter run: %q", got)
	}
	rig.Check(t, os.Remove(filepath.Join(folder, "libdat2.so.2")))
	rig.WantText(t, output(t, "dat list"), "make capi")
}
