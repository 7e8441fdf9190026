package main

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestMedian(t *testing.T) {
	for want, values := range map[float64][]float64{7: {7}, 2: {3, 1, 2}, 2.5: {9, 2, 1, 3}} {
		if got := median(values); got != want {
			t.Errorf("median(%v) = %v, want %v", values, got, want)
		}
	}
}

// scripted plays back values, and then repeats the last.
func scripted(values ...float64) func() (float64, error) {
	return func() (float64, error) {
		v := values[0]
		if len(values) > 1 {
			values = values[1:]
		}
		return v, nil
	}
}

func scriptedSampler(values ...float64) sampler {
	next := scripted(values...)
	return func(context.Context, goal) (float64, error) { return next() }
}

func TestPairsCountOnlyIfTheCoresHeldStill(t *testing.T) {
	c := contest{
		ours:     scriptedSampler(1, 2, 3, 4),
		theirs:   scriptedSampler(10, 20, 30, 40),
		distance: scripted(70, 72, 71, 70, 260, 70, 100, 100, 150, 260, 250, 270),
	}
	got, err := c.play(t.Context(), goal{}, 2)
	if want := []pair{{1, 10, 71}, {4, 40, 260}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestRestlessCoresEndTheContest(t *testing.T) {
	distance := 1.0
	c := contest{scriptedSampler(1), scriptedSampler(1), func() (float64, error) {
		distance *= 2
		return distance, nil
	}}
	if pairs, err := c.play(t.Context(), goal{}, 3); err == nil {
		t.Errorf("kept %v", pairs)
	}
}

func TestJudge(t *testing.T) {
	pairs := []pair{{2, 1, 70}, {30, 10, 260}, {4, 4, 80}}
	v := judge(goal{Mode: rate, Goal: 2.2}, pairs, nil)
	if v.Ratio != 2 || v.Lowest != 1 || v.Highest != 3 || v.Darter != 4 || v.UCX != 4 || v.Distance != 80 || !v.Met {
		t.Errorf("the ratio is the median of the pairs' own, and may miss by the noise: %+v", v)
	}
	if v := judge(goal{Mode: rate, Goal: 2.3}, pairs, nil); v.Met {
		t.Errorf("met by more than the noise: %+v", v)
	}
	if v := judge(goal{Mode: latency, Goal: 1}, pairs, nil); v.Ratio != 0.5 || v.Met {
		t.Errorf("a longer latency is slower: %+v", v)
	}
}

func TestScoreboard(t *testing.T) {
	g := goal{Transport: "shm", Op: "send", Mode: rate, Size: 4096, Goal: 1}
	var text strings.Builder
	board := scoreboard{out: &text}
	err := errors.Join(board.add(judge(g, []pair{{2e6, 1e6, 70}}, nil)), board.end())
	if err != nil {
		t.Fatal(err)
	}
	err = errors.Join(board.add(judge(g, []pair{{1e6, 2e6, 70}}, nil)), board.add(judge(g, nil, errors.New("why"))))
	if err != nil || board.end() == nil {
		t.Errorf("a short row must fail the end, and only that: %v", err)
	}
	for _, want := range []string{"2.00 to 2.00, n=1", "8.19 GB/s", "70 ns  SHORT", "not measured: why"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}

	text.Reset()
	board = scoreboard{out: &text, json: true}
	var got verdict
	want := judge(g, []pair{{2e6, 1e6, 70}}, nil)
	if err := errors.Join(board.add(want), json.Unmarshal([]byte(text.String()), &got)); err != nil || got != want {
		t.Errorf("%s: %v", &text, err)
	}
}
