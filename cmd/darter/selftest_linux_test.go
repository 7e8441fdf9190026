package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// selftestReport spells the JSON a second time, so that a change to it shows.
type selftestReport struct {
	Version int `json:"schema_version"`
	Host    struct {
		Version string `json:"darter_version"`
		Kernel  string
	}
	Devices []struct {
		Name, Wire, Address, Outcome, Reason string
		Capabilities                         map[string]bool
		Checks                               []checkReport
	}
}

type checkReport struct{ Name, Outcome, Reason string }

func (p *process) selftestReport(t *testing.T) (report selftestReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(p.stdout.String()), &report); err != nil || report.Version != 1 || len(report.Devices) == 0 {
		t.Fatalf("%v in:\n%s", err, &p.stdout)
	}
	return report
}

func TestSelftestText(t *testing.T) {
	text := output(t, "selftest --run atomic/values|multicast|2GiB")
	rig.WantText(t, text, " on Linux ", "locked memory", "wire       roce", "has        atomics", "message_size=",
		"skipped    2, since it would send multicast to the network", "skipped    2, since the device lacks Capabilities.Datagrams",
		"shm: 2 passed, 4 skipped, 0 failed in", "iwarp: 2 passed", "roce: 2 passed", "ibverbs: unusable: ")
	rig.WantText(t, output(t, "selftest -v --transport shm --run atomic/values|2GiB"),
		"passed     processes/atomic/values\n", "skipped    goroutines/transfer/past-2GiB: it would take gigabytes")
}

func TestSelftestJSON(t *testing.T) {
	p := start(t, "selftest --json --run ^processes/(atomic/values|datagram/multicast)$")
	p.wantStatus(t, 0)
	report := p.selftestReport(t)
	if len(report.Devices) != 5 || report.Host.Version == "" || report.Host.Kernel == "" {
		t.Fatalf("%+v", report)
	}
	for _, d := range report.Devices[:4] {
		if d.Outcome != "passed" || !strings.HasPrefix(d.Wire, d.Name) || d.Address != "127.0.0.1" || !d.Capabilities["atomics"] || len(d.Checks) != 2 ||
			d.Checks[0] != (checkReport{"processes/atomic/values", "passed", ""}) || d.Checks[1].Outcome != "skipped" || d.Checks[1].Reason == "" {
			t.Errorf("%+v", d)
		}
	}
	if d := report.Devices[4]; d.Name != "ibverbs" || d.Outcome != "skipped" || d.Reason == "" || d.Checks == nil {
		t.Errorf("%+v", d)
	}
}

func TestSelftestOfAMissingAdapterFails(t *testing.T) {
	p := start(t, "selftest --json --device none\x1b9")
	p.wantError(t, exitFailure, `ibverbs none\x1b9 is unusable: `)
	if d := p.selftestReport(t).Devices; len(d) != 1 || d[0].Outcome != "failed" || d[0].Reason == "" {
		t.Errorf("%+v", d)
	}
}

func TestSelftestThatChecksNothingFails(t *testing.T) {
	start(t, "selftest --transport shm --run multicast").wantError(t, exitFailure, "every check was skipped")
}

// childOf waits until a process has a child that runs the command, and has reached its main function.
func childOf(t *testing.T, parent int) (pid int) {
	t.Helper()
	eventually(t, "there is a child", func() bool {
		return slices.ContainsFunc(strings.Fields(strings.Join(procFiles("/proc/%d/task/*/children", parent), " ")), func(id string) bool {
			pid, _ = strconv.Atoi(id)
			return len(procFiles("/proc/%d/task/*/status", pid)) > 1
		})
	})
	return pid
}

// startLongSelftest returns once a check is under way in two processes.
func startLongSelftest(t *testing.T) (p *process, worker, partner int) {
	p = start(t, "selftest --json --transport iwarp --run ^processes/(transfer|refusal)")
	worker = childOf(t, p.Process.Pid)
	partner = childOf(t, worker)
	awaitCase(t, partner)
	return p, worker, partner
}

func TestSelftestGoesOnAfterACrash(t *testing.T) {
	for victim, want := range map[string]string{"worker": "SIGABRT", "partner": "the other side is gone"} {
		p, worker, partner := startLongSelftest(t)
		kill(t, map[string]int{"worker": worker, "partner": partner}[victim], syscall.SIGABRT)
		p.wantError(t, exitFailure, "checks failed on iwarp")
		d := p.selftestReport(t).Devices[0]
		i := slices.IndexFunc(d.Checks, func(c checkReport) bool { return c.Outcome == "failed" })
		if d.Outcome != "failed" || i < 0 || !strings.Contains(d.Checks[i].Reason, want) || d.Checks[len(d.Checks)-1].Outcome != "passed" {
			t.Errorf("after the %s crashed: %+v", victim, d)
		}
		names := make(map[string]bool)
		for _, c := range d.Checks {
			names[c.Name] = true
		}
		if len(names) != len(d.Checks) {
			t.Errorf("after the %s crashed, checks were repeated: %+v", victim, d.Checks)
		}
	}
}

func TestInterruptedSelftestReportsAndLeavesNoProcess(t *testing.T) {
	p, worker, partner := startLongSelftest(t)
	for _, pid := range []int{partner, worker, p.Process.Pid} { // as a terminal does
		kill(t, pid, syscall.SIGINT)
	}
	p.wantError(t, exitInterrupted, "interrupted")
	if d := p.selftestReport(t).Devices[0]; d.Outcome != "interrupted" {
		t.Errorf("%+v", d)
	}
	eventually(t, "both processes end", func() bool { return ended(worker) && ended(partner) })
}

func TestSelftestWorkersEndWithTheCommand(t *testing.T) {
	p, worker, partner := startLongSelftest(t)
	kill(t, p.Process.Pid, syscall.SIGKILL)
	eventually(t, "both processes end", func() bool { return ended(worker) && ended(partner) })
}
