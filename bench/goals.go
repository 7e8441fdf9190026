package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	latency = "latency"
	rate    = "rate"

	alloc = "alloc"
	heap  = "heap"
)

// The baselines, as --against names them.
const (
	againstUCX  = "ucx"
	againstUnix = "unix" // a Unix socket
	againstTCP  = "tcp"  // a TCP socket
	againstGRPC = "grpc"
	againstCopy = "copy" // within one process

	againstPuts       = "puts"       // Darter, with a put for each element
	againstContiguous = "contiguous" // Darter, with one plain put of the same size
	againstGob        = "gob"        // encoding/gob on a TCP socket

	againstOneQueue = "one-queue" // Darter, with one steered queue instead of two
	againstVerbs    = "verbs"     // Darter, with the package verbs instead of dat

	againstBusyTCP = "busy-tcp" // a TCP socket whose ends never sleep
	againstBench   = "bench"    // darter bench, instead of perftest under darter run
)

// ucxTable says how many times as fast as UCX Darter should be. shm is compared
// with UCX's shared memory, and iwarp with its TCP.
var ucxTable = []struct {
	group, op, mode string
	size, window    int
	memory, ucxTest string
	shm, iwarp      float64
}{
	{"verbs", "send", latency, 8, 1, alloc, "tag_lat", 1.0, 1.1},
	{"verbs", "send", rate, 8, 32, alloc, "tag_bw", 1.5, 8},
	{"verbs", "send", rate, 4 << 10, 32, alloc, "tag_bw", 1.0, 6},
	{"verbs", "write", latency, 8, 1, alloc, "ucp_put_lat", 1.0, 2.0},
	{"verbs", "write", rate, 1 << 20, 32, alloc, "ucp_put_bw", 1.0, 1.0},
	{"verbs", "read", rate, 1 << 20, 1, alloc, "ucp_get", 2.0, 1.3},

	{"messaging", "tag", latency, 8, 1, alloc, "tag_lat", 1.0, 1.1},
	{"messaging", "tag", rate, 8, 32, alloc, "tag_bw", 1.2, 8},
	{"messaging", "tag", rate, 4 << 10, 32, alloc, "tag_bw", 1.0, 6},
	{"messaging", "tag", rate, 64 << 10, 32, alloc, "tag_bw", 1.3, 1.1},
	{"messaging", "tag", rate, 1 << 20, 32, alloc, "tag_bw", 1.3, 1.1},
	{"messaging", "tag", rate, 1 << 20, 32, heap, "tag_bw", 0.9, 1.1},
	{"messaging", "put", rate, 8, 32, alloc, "ucp_put_bw", 2.5, 15},
	{"messaging", "put", rate, 1 << 20, 32, alloc, "ucp_put_bw", 1.0, 1.0},
	{"messaging", "get", latency, 8, 1, alloc, "ucp_get", 4, 1.1},
	{"messaging", "get", rate, 1 << 20, 1, alloc, "ucp_get", 2.0, 1.3},
	{"messaging", "fadd", latency, 8, 1, alloc, "ucp_fadd", 1.0, 1.1},
}

// goTable says how many times as fast Darter should be as what a Go programmer
// would use instead. Its operations are the workloads of ./trial.
var goTable = []struct {
	transport, op, mode string
	size                int
	memory, against     string
	goal                float64
}{
	{"shm", "stream", latency, 8, heap, againstUnix, 20},
	{"shm", "stream", rate, 1 << 20, heap, againstUnix, 2},
	{"iwarp", "stream", latency, 8, heap, againstTCP, 0.9},
	{"iwarp", "stream", rate, 1 << 20, heap, againstTCP, 0.9},
	{"shm", "crowd", rate, 8, heap, againstGRPC, 5},
	{"iwarp", "crowd", rate, 8, heap, againstGRPC, 5},
	{"shm", "cold", rate, 1 << 20, alloc, againstCopy, 0.7},
}

// patternTable has the goals for payloads in blocks, all of which are rates. The
// case of UCX is two-sided, so it is set against both a put and a message.
var patternTable = []struct {
	op                       string
	size, blocks, window     int
	memory, against, ucxTest string
	shm, iwarp               float64
}{
	{"strided", 64 << 10, 1024, 32, alloc, againstUCX, "tag_bw", 1.2, 1.1},
	{"tag", 64 << 10, 1024, 32, alloc, againstUCX, "tag_bw", 1.2, 1.1},
	{"strided", 64 << 10, 8192, 0, alloc, againstPuts, "", 8, 8},
	{"indexed", 4 << 20, 256, 32, alloc, againstContiguous, "", 0.85, 0.85},
	{"object", 64 << 20, 64, 0, alloc, againstGob, "", 8, 3},
	{"object", 64 << 20, 64, 0, heap, againstGob, "", 8, 3},
}

// roceTable is set against UCX's TCP. Each row is also measured with stockBuffer, for no goal.
var roceTable = []struct {
	op, mode     string
	size, window int
	ucxTest      string
	goal         float64
}{
	{"tag", latency, 8, 1, "tag_lat", 1.0},
	{"tag", rate, 8, 32, "tag_bw", 5},
	{"put", rate, 1 << 20, 32, "ucp_put_bw", 0.5},
}

// libibverbsGroup has the goals of perftest's programs under darter run, which register memory from malloc.
const libibverbsGroup = "libibverbs"

var libibverbsGoals = []goal{
	{libibverbsGroup, "shm", "send", latency, 8, 1, 0, heap, againstBusyTCP, "", 4, 0},
	{libibverbsGroup, "shm", "write", latency, 8, 1, 0, heap, againstBusyTCP, "", 1, 0},
	{libibverbsGroup, "shm", "write", rate, 1 << 20, 1, 32, heap, againstBench, "", 0.8, 0},
}

// stockBuffer is Linux's usual net.core.rmem_max.
const stockBuffer = 212992

// A goal is one row of a table on one transport.
type goal struct {
	Group        string  `json:"group"`
	Transport    string  `json:"transport"`
	Op           string  `json:"op"`
	Mode         string  `json:"mode"`
	Size         int     `json:"size"`
	Blocks       int     `json:"blocks"`
	Window       int     `json:"window,omitzero"`
	Memory       string  `json:"memory"`
	Against      string  `json:"against"`
	UCXTest      string  `json:"ucx_test,omitzero"`
	Goal         float64 `json:"goal,omitzero"`          // none if the row is only for information
	SocketBuffer int     `json:"socket_buffer,omitzero"` // RoCE's, unless it is the default
}

func allGoals() []goal {
	var goals []goal
	for _, row := range ucxTable {
		goals = append(goals,
			goal{row.group, "shm", row.op, row.mode, row.size, 1, row.window, row.memory, againstUCX, row.ucxTest, row.shm, 0},
			goal{row.group, "iwarp", row.op, row.mode, row.size, 1, row.window, row.memory, againstUCX, row.ucxTest, row.iwarp, 0})
	}
	for _, row := range goTable {
		goals = append(goals, goal{
			Group: "messaging", Transport: row.transport, Op: row.op, Mode: row.mode, Size: row.size, Blocks: 1,
			Memory: row.memory, Against: row.against, Goal: row.goal,
		})
	}
	for _, row := range patternTable {
		goals = append(goals,
			goal{"patterns", "shm", row.op, rate, row.size, row.blocks, row.window, row.memory, row.against, row.ucxTest, row.shm, 0},
			goal{"patterns", "iwarp", row.op, rate, row.size, row.blocks, row.window, row.memory, row.against, row.ucxTest, row.iwarp, 0})
	}
	for _, op := range []string{"pool", "shards"} {
		for _, transport := range []string{"shm", "iwarp"} {
			goals = append(goals, goal{"steering", transport, op, rate, 256, 1, 0, heap, againstOneQueue, "", 1.7, 0})
		}
	}
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		// Package dat may take 1.2 times as long.
		goals = append(goals, goal{"dat", transport, "pingpong", latency, 8, 1, 0, alloc, againstVerbs, "", 0.84, 0})
	}
	goals = append(goals, libibverbsGoals...)
	var stock []goal
	for _, row := range roceTable {
		g := goal{"roce", "roce", row.op, row.mode, row.size, 1, row.window, alloc, againstUCX, row.ucxTest, row.goal, 0}
		goals = append(goals, g)
		g.Goal, g.SocketBuffer = 0, stockBuffer
		stock = append(stock, g)
	}
	return append(goals, stock...)
}

// caveat says why a goal's ratio must not be quoted as a win, or is empty.
func (g goal) caveat() string {
	if g.Transport == "shm" && g.UCXTest == "ucp_put_bw" && g.Size == 8 {
		return "ucx_perftest reads a clock per operation, which holds its 8-byte puts on shared memory " +
			"to about a quarter of what UCX does in a plain loop"
	}
	return ""
}

// A filter selects goals. An empty field matches all.
type filter struct{ group, against, transport, op string }

func (f filter) choose() ([]goal, error) {
	goals := allGoals()
	for _, by := range []struct {
		name, want string
		of         func(goal) string
	}{
		{"group", f.group, func(g goal) string { return g.Group }},
		{"against", f.against, func(g goal) string { return g.Against }},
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
