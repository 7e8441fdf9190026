package main

import (
	"io"
	"strings"
	"testing"
)

func TestFilters(t *testing.T) {
	_, goals, err := parseArgs(strings.Fields("--group verbs --transport iwarp --op read"), io.Discard)
	if want := (goal{"verbs", "iwarp", "read", rate, 1 << 20, 1, 1, alloc, againstUCX, "ucp_get", 1.3, 0}); err != nil || len(goals) != 1 || goals[0] != want {
		t.Errorf("got %v, %v; want %v", goals, err, want)
	}
}

func TestUsage(t *testing.T) {
	for _, c := range []struct {
		args, want string
		status     int
	}{
		{"--help", "listens on all addresses", 0},
		{"--group verbs --op sned", "read, send, write", 2},
		{"--against mpi", "bench, busy-tcp, contiguous, copy, gob, grpc, one-queue, puts, tcp, ucx, unix", 2},
		{"--pairs 0", "from 1 to", 2},
		{"--bogus", "not defined", 2},
		{"shm", "unexpected argument", 2},
	} {
		var text strings.Builder
		if status := run(strings.Fields(c.args), &text, &text); status != c.status || !strings.Contains(text.String(), c.want) {
			t.Errorf("%s: status %d, and %q", c.args, status, &text)
		}
	}
}

func TestParseResult(t *testing.T) {
	const good = `{"latency_us":0.25,"msgs_per_s":3e6,"verified":true}`
	for mode, want := range map[string]float64{latency: 0.25, rate: 3e6} {
		if got, err := parseResult([]byte(good), mode); got != want || err != nil {
			t.Errorf("%s: got %v, %v", mode, got, err)
		}
	}
	for _, bad := range []string{"", good + good, `{"latency_us":1,"verified":false}`, `{"latency_us":null,"verified":true}`} {
		if got, err := parseResult([]byte(bad), latency); err == nil {
			t.Errorf("%q gave %v", bad, got)
		}
	}
}
