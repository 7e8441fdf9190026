package limits

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// A workload does something to n items, in steps that are measured one by one.
type workload struct {
	name  string
	usual int
	run   func(m *meter, n int)
}

var workloads = []workload{
	{"dedicated-peers", 100, dedicatedPeers},
	{"shared-peers", 1000, sharedPeers},
	{"regions", 2000, regions},
	{"allocations", 1000, allocations},
	{"grants", 5000, grants},
	{"regions-among-peers", 500, regionsAmongPeers},
	{"receives", 5000, postedReceives},
	{"blocked-sends", 5000, blockedSends},
	{"long-sends", 2000, longSends},
	{"unexpected-messages", 10_000, unexpectedMessages},
	{"queue-pairs", 1000, queuePairs},
	{"shm-queue-pairs", 100, lendingQueuePairs},
	{"endpoints", 1000, endpoints},
	{"pattern-blocks", 50_000, patternBlocks},
	{"object-members", 200, largeMembers},
	{"object-entries", 20_000, smallMembers},
	{"files", 1000, copiedFiles},
	{"hosts", 1000, checkedHosts},
	{"dat.conf", 1000, registryLines},
}

func BenchmarkGrowth(b *testing.B) {
	for _, w := range workloads {
		for _, n := range []int{w.usual, 10 * w.usual} {
			b.Run(fmt.Sprint(w.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					w.run(&meter{b, func(step string, cpu time.Duration, bytes uint64) {
						b.ReportMetric(float64(cpu)/float64(n), step+"-cpu-ns")
						b.ReportMetric(float64(bytes)/float64(n), step+"-B")
					}}, n)
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// The workloads check their results, which this keeps true. It judges no cost.
func TestWorkloads(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) { w.run(&meter{t, func(string, time.Duration, uint64) {}}, w.usual/10) })
	}
}

// A meter reports the processor time that a step takes, and the bytes that it allocates.
type meter struct {
	testing.TB
	report func(step string, cpu time.Duration, bytes uint64)
}

func (m *meter) step(name string, work func()) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	cpu, _ := rig.Cost(m, work)
	runtime.ReadMemStats(&after)
	m.report(name, cpu, after.TotalAlloc-before.TotalAlloc)
}

// each is a step that takes n items in no order, so that a search from either end of a list would show.
func (m *meter) each(name string, n int, work func(i int)) {
	order := shuffled(n)
	m.step(name, func() {
		for _, i := range order {
			work(i)
		}
	})
}

func shuffled(n int) []int { return rand.Perm(n) }

func (m *meter) want(what string, got, want int) {
	if got != want {
		m.Helper()
		m.Fatalf("%s: %d, want %d", what, got, want)
	}
}
