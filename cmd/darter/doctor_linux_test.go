package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
)

func TestDoctor(t *testing.T) {
	tree := sysfstest.New(t, 0)
	doctor := "doctor --interval 1ms --sysfs " + tree.Sysfs
	if got := output(t, doctor); !strings.Contains(got, "  port 1: active, infiniband, 200 Gb/s, LID 16, ib0, MTU 4092\n") || !strings.HasSuffix(got, "No findings.\n") {
		t.Errorf("a healthy host gives:\n%s", got)
	}
	if got := output(t, doctor+" --json"); !strings.Contains(got, `"findings": []`) {
		t.Errorf("a healthy host gives:\n%s", got)
	}

	tree.Plant("pcie-narrow")
	tree.Write(sysfstest.AdapterFile(sysfstest.RoCE, "board_id"), "\x1b[2J\u202e")
	tree.Write("proc/sys/kernel/hostname", "a\x07\nb")
	text, asJSON := start(t, doctor), start(t, doctor+" --json")
	text.wantStatus(t, 1)
	if got := text.stdout.String(); !strings.Contains(got, " mlx5_0: x8 of x16\n  Cure: ") || strings.ContainsAny(got, "\x1b\x07\u202e") || text.stderr.Len() > 0 {
		t.Errorf("a narrow slot gives %q, and on stderr %q", got, &text.stderr)
	}
	asJSON.wantStatus(t, 1)
	var report doctorReport
	if err := json.Unmarshal([]byte(asJSON.stdout.String()), &report); err != nil || report.SchemaVersion != 1 ||
		len(report.Findings) != 1 || report.Findings[0].ID != "pcie-narrow" || len(report.Inventory.Adapters) != 2 || len(report.Inventory.Transports) < 5 {
		t.Errorf("%v:\n%s", err, &asJSON.stdout)
	}

	for args, want := range map[string]string{
		"--sysfs " + tree.Path("absent"): "no such file", "--sysfs=": "is empty", "--interval -1s": "from 0 to 1h", "node01": "takes no arguments",
	} {
		start(t, "doctor "+args).wantError(t, 2, want)
	}
}

func TestFindingsOfManyHostsStayShort(t *testing.T) {
	alike, distinct := diag.Finding{ID: "alike", Severity: diag.Critical}, diag.Finding{ID: "distinct", Severity: diag.Warning}
	var changes []diag.Change
	for i := range 1000 {
		host := fmt.Sprintf("n%03d", i)
		alike.Places = append(alike.Places, diag.Place{Host: host, Adapter: "mlx5_0", Port: 1, Evidence: "down"})
		distinct.Places = append(distinct.Places, diag.Place{Host: host, Evidence: fmt.Sprint("+", i)})
		changes = append(changes, diag.Change{Host: host, What: "kernel", After: "6.12\x1b"})
	}
	var text strings.Builder
	if err := printFindings(&text, []diag.Finding{alike, distinct}); err != nil {
		t.Fatal(err)
	}
	if err := printChanges(&text, changes); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"\n  n[000-999] mlx5_0 port 1: down\n", "\n  and 988 more, ", "\n2 findings, 1 critical.\n", `n[000-999]: kernel: none -> 6.12\x1b`} {
		if got := text.String(); !strings.Contains(got, want) || strings.Count(got, "\n") > 25 {
			t.Fatalf("want %q, in few lines:\n%s", want, got)
		}
	}
}
