package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	latency = "latency"
	rate    = "rate"
)

// table holds every goal: how many times as fast as UCX Darter should be. shm is
// compared with UCX's shared memory, and iwarp with its TCP.
var table = []struct {
	group, op, mode string
	size, window    int
	ucxTest         string
	shm, iwarp      float64
}{
	{"verbs", "send", latency, 8, 1, "tag_lat", 1.0, 1.1},
	{"verbs", "send", rate, 8, 32, "tag_bw", 1.5, 8},
	{"verbs", "send", rate, 4 << 10, 32, "tag_bw", 1.0, 6},
	{"verbs", "write", latency, 8, 1, "ucp_put_lat", 1.0, 2.0},
	{"verbs", "write", rate, 1 << 20, 32, "ucp_put_bw", 1.0, 1.0},
	{"verbs", "read", rate, 1 << 20, 1, "ucp_get", 2.0, 1.3},
}

// A goal is one row of the table on one transport.
type goal struct {
	Group     string  `json:"group"`
	Transport string  `json:"transport"`
	Op        string  `json:"op"`
	Mode      string  `json:"mode"`
	Size      int     `json:"size"`
	Window    int     `json:"window"`
	UCXTest   string  `json:"ucx_test"`
	Goal      float64 `json:"goal"`
}

func allGoals() []goal {
	var goals []goal
	for _, row := range table {
		goals = append(goals,
			goal{row.group, "shm", row.op, row.mode, row.size, row.window, row.ucxTest, row.shm},
			goal{row.group, "iwarp", row.op, row.mode, row.size, row.window, row.ucxTest, row.iwarp})
	}
	return goals
}

// A filter selects goals. An empty field matches all.
type filter struct{ group, transport, op string }

func (f filter) choose() ([]goal, error) {
	goals := allGoals()
	for _, by := range []struct {
		name, want string
		of         func(goal) string
	}{
		{"group", f.group, func(g goal) string { return g.Group }},
		{"transport", f.transport, func(g goal) string { return g.Transport }},
		{"op", f.op, func(g goal) string { return g.Op }},
	} {
		if by.want == "" {
			continue
		}
		var choices []string
		for _, g := range goals {
			choices = append(choices, by.of(g))
		}
		goals = slices.DeleteFunc(goals, func(g goal) bool { return by.of(g) != by.want })
		if len(goals) == 0 {
			slices.Sort(choices)
			return nil, fmt.Errorf("no goal has --%s %q; use one of %s",
				by.name, by.want, strings.Join(slices.Compact(choices), ", "))
		}
	}
	return goals, nil
}
