//go:build linux

package shm

import "testing"

func TestPaceFollowsTheFasterWay(t *testing.T) {
	var p pace
	// share plays some stretches at these costs, and returns the part of them that copied.
	share := func(reading, copying float64) float64 {
		const stretches = 10 * trialEvery
		copied := 0
		for range stretches {
			if p.copying {
				copied++
				p.endStretch(copying)
			} else {
				p.endStretch(reading)
			}
		}
		return float64(copied) / stretches
	}
	if got := share(0.1, 0.05); got < 0.9 {
		t.Errorf("%.2f of the stretches copied, though that is twice as fast", got)
	}
	if got := share(0.1, 0.2); got > 0.1 {
		t.Errorf("%.2f of the stretches copied, after that became slower", got)
	}
	if got := share(0.1, 0.095); got > 0.1 {
		t.Errorf("%.2f of the stretches took two cores to gain a twentieth", got)
	}
	if got := share(0.1, 0.05); got < 0.8 {
		t.Errorf("%.2f of the stretches copied, after that became faster again", got)
	}
}
