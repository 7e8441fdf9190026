package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestHistogramAgreesWithSorting(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, longest := range []int64{100, 1024, 1e5, 1e12, math.MaxInt64} {
		h, samples := new(histogram), make([]int64, 1000)
		for i := range samples {
			samples[i] = random.Int64N(longest)
			h.add(time.Duration(samples[i]))
		}
		slices.Sort(samples)
		for q, index := range map[float64]int{0: 0, 0.5: 499, 0.99: 989, 1: 999} {
			got, want := h.quantile(q), float64(samples[index])
			if math.Abs(got-want) > want/1000 || want < 1024 && got != want {
				t.Errorf("up to %d: quantile %v is %v, want %v", longest, q, got, want)
			}
		}
	}
}

func TestLongLargeRunsDoNotOverflow(t *testing.T) {
	c := Case{Mode: Rate, Size: MaxSize}
	got := summarise(c, operation{pingPong: true}, tally{count: 3600 << 40, elapsed: time.Hour})
	if got.MessagesPerSecond != 1<<40 || got.BytesPerSecond != 1<<70 || got.Latency != nil {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyPingPongsAreHalved(t *testing.T) {
	times := new(histogram)
	times.add(100)
	for pingPong, want := range map[bool]float64{true: 0.05, false: 0.1} {
		got := summarise(Case{Mode: Latency}, operation{pingPong: pingPong}, tally{count: 1, elapsed: 100, times: times, tick: 1})
		if *got.Latency != want || got.MessagesPerSecond != math.Round(1e6/want) {
			t.Errorf("ping-pong %v: %v µs, %v a second", pingPong, *got.Latency, got.MessagesPerSecond)
		}
	}
}
