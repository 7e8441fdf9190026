package rc

import (
	"maps"
	"sync"
	"testing"
)

func TestEachCounterHasItsName(t *testing.T) {
	one := Counters{1, 2, 3, 4, 5, 6, 7}
	sum := one
	sum.Add(&one)
	want := map[string]uint64{
		"other": 1, "retransmitted": 2, "timeouts": 4, "duplicate_requests": 6, "out_of_sequence": 8,
		"stale_responses": 10, "receiver_not_ready": 12, "congestion_notifications": 14,
	}
	if got := sum.Report(map[string]uint64{"other": 1}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTotalsCountEachChangeOnce(t *testing.T) {
	var totals Totals
	var connections sync.WaitGroup
	for range 4 {
		connections.Go(func() {
			var now, seen Counters
			for range 100 {
				now.Timeouts++
				now.Stale += 2
				totals.Follow(&now, &seen)
				totals.Follow(&now, &seen)
			}
		})
	}
	if connections.Wait(); totals.Sum() != (Counters{Timeouts: 400, Stale: 800}) {
		t.Errorf("the totals are %+v", totals.Sum())
	}
}
