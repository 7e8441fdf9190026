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
	return t.sample(ctx, g, g.Against)
}

// sample reports the faster of GOMAXPROCS at 1 and at 2. In a process that is
// pinned to one core, which of them is faster depends on the contender.
func (t trial) sample(ctx context.Context, g goal, contender string) (float64, error) {
	var figures []float64
	for _, procs := range []string{"1", "2"} {
		figure, err := measure(ctx, g, t.program, "--duration", sampleTime, "--cpus", t.cores.String(), "--procs", procs,
			"--with", contender, "--transport", g.Transport, "--op", g.Op, "--mode", g.Mode, "--size", strconv.Itoa(g.Size))
		if err != nil {
			return 0, err
		}
		figures = append(figures, figure)
	}
	if g.Mode == latency {
		return slices.Min(figures), nil
	}
	return slices.Max(figures), nil
}
