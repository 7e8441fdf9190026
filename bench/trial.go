package main

import (
	"context"
	"slices"
	"strconv"
)

// trial runs ./trial, which has Darter and the baselines written in Go.
type trial struct {
	program string
	cores   cores
}

func (t trial) darter(ctx context.Context, g goal) (float64, error) {
	return t.sample(ctx, g, "darter")
}

func (t trial) baseline(ctx context.Context, g goal) (float64, error) {
	if g.Against == againstBusyTCP {
		g.Op = "stream"
	}
	return t.sample(ctx, g, g.Against)
}

// sample reports the contender's fastest setting. In a process that is pinned to one
// core, whether that has GOMAXPROCS at 1 or at 2 depends on the contender.
func (t trial) sample(ctx context.Context, g goal, contender string) (float64, error) {
	duration, windows := sampleTime, []string{"32"}
	if g.Against == againstGob {
		duration = "1s" // several values, and their collections
	}
	if contender == againstPuts {
		windows = []string{"32", "128", "1024"} // the best depends on the transport
	}
	var figures []float64
	for _, procs := range []string{"1", "2"} {
		for _, window := range windows {
			figure, err := measure(ctx, g, t.program, "--duration", duration, "--cpus", t.cores.String(), "--procs", procs,
				"--with", contender, "--transport", g.Transport, "--op", g.Op, "--mode", g.Mode, "--size", strconv.Itoa(g.Size),
				"--memory", g.Memory, "--window", window)
			if err != nil {
				return 0, err
			}
			figures = append(figures, figure)
		}
	}
	if g.Mode == latency {
		return slices.Min(figures), nil
	}
	return slices.Max(figures), nil
}
