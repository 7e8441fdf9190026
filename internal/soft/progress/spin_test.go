package progress

import "testing"

func TestHabitBacksOffAndRecovers(t *testing.T) {
	var h Habit
	skips := func() (n int) {
		for !h.ShouldSpin() {
			n++
		}
		return n
	}
	if n := skips(); n != 0 {
		t.Errorf("a new habit skips %d spins", n)
	}
	for _, want := range []int{0, 2, 6, 14, 30, 62, 126, 254, maxSkip, maxSkip} {
		if h.Lost(); skips() != want {
			t.Fatalf("a run of losses didn't reach %d skips", want)
		}
	}
	h.Won()
	if h.Lost(); skips() != 0 {
		t.Error("a win didn't clear the penalty")
	}
}
