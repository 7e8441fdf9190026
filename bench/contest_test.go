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
	if v.Ratio != 2 || v.Lowest != 1 || v.Highest != 3 || v.Darter != 4 || v.Baseline != 4 || v.Distance != 80 || v.Outcome != withinNoise {
		t.Errorf("the ratio is the median of the pairs' own: %+v", v)
	}
	for target, want := range map[float64]outcome{1: met, 2: met, 2.01: withinNoise, 2.22: withinNoise, 2.23: short} {
		if v := judge(goal{Mode: rate, Goal: target}, pairs, nil); v.Outcome != want {
			t.Errorf("want %q: %+v", want, v)
		}
	}
	if v := judge(goal{Mode: latency, Goal: 1}, pairs, nil); v.Ratio != 0.5 || v.Outcome != short {
		t.Errorf("a longer latency is slower: %+v", v)
	}
}

func TestScoreboard(t *testing.T) {
	g := goal{Transport: "shm", Op: "send", Mode: rate, Size: 4096, Goal: 1}
	var text strings.Builder
	board := scoreboard{out: &text}
	err := errors.Join(board.add(judge(g, []pair{{2e6, 1e6, 70}}, nil)), board.add(judge(g, []pair{{95e4, 1e6, 70}}, nil)), board.end())
	if err != nil {
		t.Fatal(err)
	}
	for want, v := range map[string]verdict{"1 short": judge(g, []pair{{1e6, 2e6, 70}}, nil), "1 not measured": judge(g, nil, errors.New("why"))} {
		board := scoreboard{out: &text}
		if err := board.add(v); err != nil {
			t.Fatal(err)
		}
		if err := board.end(); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("ended with %v, want %q", err, want)
		}
	}
	for _, want := range []string{
		"2.00 to 2.00, n=1", "8.19 GB/s", "70 ns  met", "70 ns  within noise", "70 ns  short", "not measured: why",
		"1 of 2 goals met, 1 within noise, 0 short",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}

	text.Reset()
	board = scoreboard{out: &text, json: true}
	var got verdict
	want := judge(g, []pair{{95e4, 1e6, 70}}, nil)
	if err := errors.Join(board.add(want), json.Unmarshal([]byte(text.String()), &got)); err != nil || got != want {
		t.Errorf("%s: %v", &text, err)
	}
	if !strings.Contains(text.String(), `"outcome":"within noise"`) {
		t.Errorf("no outcome in %s", &text)
	}
}

func TestTinyPutsOnSharedMemoryAreNotAWin(t *testing.T) {
	for asJSON, mark := range map[bool]string{false: "but not a win", true: `"not_a_win"`} {
		var text strings.Builder
		board := scoreboard{out: &text, json: asJSON}
		for _, g := range allGoals() {
			text.Reset()
			if err := board.add(judge(g, []pair{{1, 1, 70}}, nil)); err != nil {
				t.Fatal(err)
			}
			if want := g.Transport == "shm" && g.Op == "put" && g.Size == 8; strings.Contains(text.String(), mark) != want {
				t.Errorf("want marked = %v: %s", want, &text)
			}
		}
		if _ = board.end(); strings.Contains(text.String(), "* Never quote") == asJSON {
			t.Errorf("ended with %s", &text)
		}
	}
}

func TestStockBufferHasNoGoal(t *testing.T) {
	goals, err := filter{group: "roce", op: "put"}.choose()
	var text strings.Builder
	board := scoreboard{out: &text}
	for _, g := range goals {
		err = errors.Join(err, board.add(judge(g, []pair{{1, 2, 70}}, nil)))
	}
	if err := errors.Join(err, board.end()); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"70 ns  met\n", "no goal, with a socket buffer of 208 KiB", "1 of 1 goals met"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in:\n%s", want, &text)
		}
	}
}
