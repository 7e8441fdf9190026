package stream

import (
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Deadline
		done := d.Done()
		after := func(sleep time.Duration, want bool, what string) {
			t.Helper()
			time.Sleep(sleep)
			synctest.Wait()
			closed := false
			select {
			case <-done:
				closed = true
			default:
			}
			if closed != want || errors.Is(d.Err(), os.ErrDeadlineExceeded) != want {
				t.Fatalf("%s: the channel is closed: %v, and the error is %v", what, closed, d.Err())
			}
		}
		after(time.Hour, false, "never set")
		d.Set(time.Now().Add(time.Second))
		d.Set(time.Now().Add(time.Minute))
		after(time.Minute-1, false, "put off")
		after(1, true, "reached")
		d.Set(time.Now().Add(-time.Second))
		after(0, true, "moved within the past")

		d.Set(time.Now().Add(time.Second))
		done = d.Done()
		after(0, false, "renewed")
		d.Set(time.Time{})
		after(time.Hour, false, "lifted")
		d.Set(time.Now())
		after(0, true, "set to now")

		d.Set(time.Now().Add(time.Second))
		time.Sleep(2 * time.Second)
		done = d.Done()
		after(0, true, "passed while nobody waited")
	})
}
