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
	for want := 2; want <= 4*maxSkip; want *= 2 {
		if h.lost(); skips() != min(want, maxSkip) {
			t.Fatalf("a run of losses didn't reach %d skips", min(want, maxSkip))
		}
	}
	h.won()
	if h.lost(); skips() != 2 {
		t.Error("a win didn't clear the penalty")
	}
}
