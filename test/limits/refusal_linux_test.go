package limits

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// capped runs the rest of a test in a process that dies if it takes 1 GiB more. Its children have the same cap.
func capped(t *testing.T, test func()) {
	t.Parallel()
	rig.Alone(t, func() {
		if !rig.UnderRaceDetector() { // whose shadow memory would count
			status := rig.ProcFile(t, os.Getpid(), "status")
			held := must(strconv.ParseUint(regexp.MustCompile(`VmData:\s*(\d+) kB`).FindStringSubmatch(status)[1], 10, 64))(t)
			most := held<<10 + 1<<30
			rig.Check(t, unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: most, Max: most}))
			if _, err := unix.Mmap(-1, 0, 2<<30, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON); err == nil {
				t.Log("this system ignores the cap, so only Go's allocations are watched") // as QEMU's user mode does
			}
		}
		test()
	})
}

// refused checks that a call fails without a wait or much memory, by an error of a kind, if that isn't nil, which says one of some words.
func refused(t *testing.T, what string, call func() error, kind error, words ...string) {
	t.Helper()
	const little = 64 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := rig.Bounded(t, call)
	runtime.ReadMemStats(&after)
	switch says := func(word string) bool { return strings.Contains(err.Error(), word) }; {
	case err == nil || kind != nil && !errors.Is(err, kind):
		t.Errorf("%s: the error is %v, want %v", what, err, kind)
	case !slices.ContainsFunc(words, says):
		t.Errorf("%s: the error %q says none of %q", what, err, words)
	case after.TotalAlloc-before.TotalAlloc > little:
		t.Errorf("%s: the refusal has taken %d bytes", what, after.TotalAlloc-before.TotalAlloc)
	}
}

// A setting is a number that a row of the page bounds.
type setting struct {
	row string
	// try uses the value, and closes what it has made.
	try func(n int) error
	// high and low are the kinds of error on either side.
	high, low error
}

// above lists values past a limit. Some would wrap to small ones in 32 bits, or when multiplied by a size.
func above(most int) []int {
	return slices.DeleteFunc([]int{most + 1, 1<<32 + 1, 1<<60 + 1, math.MaxInt}, func(n int) bool { return n <= most })
}

func below(least int) []int {
	values := []int{-1, 1 - 1<<32, math.MinInt}
	if least > 1 {
		values = append(values, least-1)
	}
	return values
}

// spellings lists the ways in which an error may give a limit.
func spellings(n int) []string {
	return []string{
		strconv.Itoa(n), fmt.Sprint(n>>20, " MiB"), fmt.Sprint(n>>30, " GiB"),
		strings.TrimSuffix(strings.TrimSuffix(time.Duration(n).String(), "0s"), "0m"),
	}
}

// check goes past both ends of each setting's range, and then uses the ends themselves.
func check(t *testing.T, settings ...setting) {
	t.Helper()
	for _, s := range settings {
		l := documented(t, s.row)
		for _, n := range above(l.most) {
			refused(t, fmt.Sprint(s.row, " at ", n), func() error { return s.try(n) }, s.high, spellings(l.most)...)
		}
		for _, n := range below(l.least) {
			refused(t, fmt.Sprint(s.row, " at ", n), func() error { return s.try(n) }, s.low, append(spellings(l.most), "negative", "at least")...)
		}
		for _, n := range []int{max(l.least, 1), l.most} {
			if err := s.try(n); err != nil {
				t.Errorf("%s at %d: %v", s.row, n, err)
			}
		}
	}
}

// closed closes what a call has made, or else returns its error.
func closed[T interface{ Close() error }](made T, err error) error {
	if err != nil {
		return err
	}
	return made.Close()
}

// exhaust makes as many objects as a row allows. One more must be refused, until one has been closed.
func exhaust[T interface{ Close() error }](t *testing.T, row string, kind error, add func() (T, error)) {
	t.Helper()
	most := documented(t, row).most
	made := make([]T, most)
	for i := range made {
		made[i] = must(add())(t)
	}
	refused(t, row, func() error { return closed(add()) }, kind, strconv.Itoa(most))
	rig.Check(t, made[0].Close(), closed(add()))
	for _, object := range made[1:] {
		rig.Check(t, object.Close())
	}
}
