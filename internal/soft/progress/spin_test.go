package progress

import "testing"

func TestHabitBacksOffAndRecovers(t *testing.T) {
	var h habit
	skips := func() (n int) {
		for !h.shouldSpin() {
			n++
		}
		return n
	}
	if n := skips(); n != 0 {
		t.Errorf("a new habit skips %d spins", n)
	}
	for _, want := range []int{0, 2, 6, 14, 30, 62, 126, 254, maxSkip, maxSkip} {
		if h.lost(); skips() != want {
			t.Fatalf("a run of losses didn't reach %d skips", want)
		}
	}
	h.won()
	if h.lost(); skips() != 0 {
		t.Error("a win didn't clear the penalty")
	}
}
