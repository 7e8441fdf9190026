package lazy

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestNeverEndsEarly(t *testing.T) {
	for _, length := range []time.Duration{0, time.Microsecond, 3 * time.Millisecond} {
		start, timeout := time.Now(), Start(length)
		timeout.fire() // as the timer of an earlier use may
		for timeout.Err() == nil {
			<-timeout.Done()
		}
		if took := time.Since(start); took < length || !errors.Is(timeout.Err(), context.DeadlineExceeded) {
			t.Errorf("a timeout of %v ended after %v with %v", length, took, timeout.Err())
		}
		timeout.Stop()
	}
}

func TestSetsNoTimerUntilItMust(t *testing.T) {
	timeout := Start(time.Hour)
	defer timeout.Stop()
	if err := timeout.Err(); err != nil || timeout.armed {
		t.Errorf("error %v, armed %v", err, timeout.armed)
	}
	if allocations := testing.AllocsPerRun(100, func() { timeout.Done() }); allocations > 0 || !timeout.armed {
		t.Errorf("%v allocations, armed %v", allocations, timeout.armed)
	}
}
