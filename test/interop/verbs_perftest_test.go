//go:build interop

package interop

import (
	"fmt"
	"strings"
)

// perftests returns the plays of a kind, "lat" or "bw". Before each row that it prints, perftest spins for 0.2 s
// to measure the clock. So a program goes through all its sizes only once on a transport.
func perftests(kind string) (plays []verbsPlay) {
	for _, op := range []string{"send", "write", "read", "atomic"} {
		program := "ib_" + op + "_" + kind
		sweep, single := perftest{program: program}, perftest{program: program, size: 65537}
		if op == "atomic" { // which refuses -a
			sweep.size, single.size = atomicSize, atomicSize
		}
		plays = append(plays,
			verbsPlay{program, withoutIWARP, sweep.outOfBand},
			verbsPlay{program + "-R", withoutIWARP, single.managed},
			verbsPlay{program + "-R", []string{"iwarp"}, sweep.managed})
	}
	return plays
}

const atomicSize = 8

type perftest struct {
	program string
	size    int // or zero for all
}

// plan returns the command line, the rows that it must print, and the bytes that those take.
func (p perftest) plan() (line string, rows []string, bytes int) {
	flags, smallest, largest, iterations := fmt.Sprint("-s ", p.size), p.size, p.size, 200
	switch p.size {
	case 0:
		flags, smallest, largest, iterations = "-a", 2, 8<<20, 5
	case atomicSize:
		flags = ""
	}
	if strings.HasSuffix(p.program, "_lat") {
		flags += " -C" // in cycles, it measures the clock once for a row, and not twice
	}
	for size := smallest; size <= largest; size *= 2 {
		rows = append(rows, fmt.Sprintf(`\n %d +%d +\S`, size, iterations))
		bytes += size * iterations
	}
	// A peer that waits for a core needs a longer timeout than 67 ms. With -F, it doesn't matter if the clock's measure is spoilt.
	return fmt.Sprint(p.program, " -F -u 20 -n ", iterations, " ", flags), rows, bytes
}

func (p perftest) outOfBand(s verbsStage) {
	line, _, _ := p.plan()
	p.call(s, s.start(line).awaitPort(exchangeOfVerbs), "rdma_cm QPs\t : OFF")
}

func (p perftest) managed(s verbsStage) {
	line, _, _ := p.plan()
	p.call(s, s.serve(line+" -R"), "rdma_cm QPs\t : ON")
}

func (p perftest) call(s verbsStage, server *actor, way string) {
	_, rows, bytes := p.plan()
	client, device := s.start(server.line+" "+stageAddress), `Device +: darter_`+s.transport
	client.expect(append(rows, device, way)...)
	server.expect(device)
	s.expectCarried(client, bytes)
}
