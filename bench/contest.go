package main

import (
	"context"
	"errors"
	"slices"
)

const (
	// noise is the least share of a goal that isn't short: UCX against itself varies so much.
	noise = 0.9
	// still is the factor by which the cores' distance may change during a pair.
	still = 1.5
	// triesPerPair bounds the attempts to get a pair.
	triesPerPair = 5
	maxPairs     = 1000
)

// A sampler measures one contender once. The figure is in microseconds for a
// latency goal, and in messages per second for a rate.
type sampler func(context.Context, goal) (float64, error)

type contest struct {
	ours, theirs sampler
	distance     func() (nanoseconds float64, _ error)
}

type pair struct{ ours, theirs, distance float64 }

// play returns up to want pairs, during each of which the cores held still.
func (c contest) play(ctx context.Context, g goal, want int) ([]pair, error) {
	var kept []pair
	for try := 0; try < triesPerPair*want && len(kept) < want; try++ {
		var figures [2]float64
		var distances [3]float64
		var err error
		if distances[0], err = c.distance(); err != nil {
			return nil, err
		}
		for i, sample := range []sampler{c.ours, c.theirs} {
			if figures[i], err = sample(ctx, g); err != nil {
				return nil, err
			}
			if distances[i+1], err = c.distance(); err != nil {
				return nil, err
			}
		}
		if slices.Max(distances[:]) < still*slices.Min(distances[:]) {
			kept = append(kept, pair{figures[0], figures[1], median(distances[:])})
		}
	}
	if len(kept) == 0 {
		return nil, errors.New("the cores never held still")
	}
	return kept, nil
}

// An outcome is how a ratio stands to its goal.
type outcome string

const (
	met         outcome = "met"
	withinNoise outcome = "within noise"
	short       outcome = "short"
	noGoal      outcome = "no goal"
)

func outcomeOf(ratio, goal float64) outcome {
	switch {
	case goal == 0:
		return noGoal
	case ratio >= goal:
		return met
	case ratio >= noise*goal:
		return withinNoise
	}
	return short
}

// A verdict is the result for a goal. Its figures are medians over the pairs.
type verdict struct {
	goal
	Outcome  outcome `json:"outcome,omitzero"`   // none if there is an Error
	NotAWin  string  `json:"not_a_win,omitzero"` // the goal's caveat
	Error    string  `json:"error,omitzero"`
	Ratio    float64 `json:"ratio,omitzero"`
	Lowest   float64 `json:"ratio_min,omitzero"`
	Highest  float64 `json:"ratio_max,omitzero"`
	Pairs    int     `json:"pairs"`
	Unit     string  `json:"unit"`
	Darter   float64 `json:"darter,omitzero"`
	Baseline float64 `json:"baseline,omitzero"`
	Distance float64 `json:"core_distance_ns,omitzero"`
}

func judge(g goal, pairs []pair, failure error) verdict {
	v := verdict{goal: g, NotAWin: g.caveat(), Pairs: len(pairs), Unit: "msgs_per_s"}
	if g.Mode == latency {
		v.Unit = "us"
	}
	if failure != nil {
		v.Error = failure.Error()
		return v
	}
	var ratios, ours, theirs, distances []float64
	for _, p := range pairs {
		ratio := p.ours / p.theirs
		if g.Mode == latency {
			ratio = p.theirs / p.ours
		}
		ratios, distances = append(ratios, ratio), append(distances, p.distance)
		ours, theirs = append(ours, p.ours), append(theirs, p.theirs)
	}
	v.Ratio, v.Lowest, v.Highest = median(ratios), slices.Min(ratios), slices.Max(ratios)
	v.Darter, v.Baseline, v.Distance = median(ours), median(theirs), median(distances)
	v.Outcome = outcomeOf(v.Ratio, g.Goal)
	return v
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
