package darter

import "testing"

// Both ends keep these accounts, so a change here needs a new version of the handshake.
func TestCostsThatThePeerCountsOn(t *testing.T) {
	for length, want := range map[int]int{0: 0, 64: 0, 65: 128, 128: 128, 129: 256, 1 << 20: 1 << 20} {
		if got := cost(length); got != want {
			t.Errorf("a message of %d bytes costs %d, want %d", length, got, want)
		}
	}
	if maxEager != 1<<20 {
		t.Errorf("a peer may send %d bytes without an offer", maxEager)
	}
}
