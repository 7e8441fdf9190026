package verbstest

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
)

// A failure is the panic by which a check ends its side of a case.
type failure struct{ text, place string }

func (f *failure) raise() {
	if f != nil {
		panic(f)
	}
}

// attempt runs f, and returns its failure or nil. Other panics pass through.
func attempt(f func()) (failed *failure) {
	defer func() {
		if r := recover(); r != nil {
			var ours bool
			if failed, ours = r.(*failure); !ours {
				panic(r)
			}
		}
	}()
	f()
	return nil
}

func failf(format string, args ...any) {
	var places []string
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if dir, name := path.Split(file); strings.HasSuffix(dir, "/verbstest/") && name != "check.go" && name != "side.go" {
			places = append(places, fmt.Sprintf("%s:%d", name, line))
		}
	}
	panic(&failure{fmt.Sprintf(format, args...), strings.Join(places, ", from ")})
}

func require(holds bool, format string, args ...any) {
	if !holds {
		failf(format, args...)
	}
}

func must(err error) {
	if err != nil {
		failf("%v", err)
	}
}

// get returns the result of a call that must succeed.
func get[V any](value V, err error) V {
	must(err)
	return value
}

// errorOf returns the error of a call whose result doesn't matter.
func errorOf[V any](_ V, err error) error { return err }

func wantError(got, want error) {
	if !errors.Is(got, want) {
		failf("got the error %v, want %q", got, want)
	}
}

func equal[V comparable](what string, got, want V) {
	if got != want {
		failf("%s: got %+v, want %+v", what, got, want)
	}
}

func sameBytes(what string, got, want []byte) {
	if bytes.Equal(got, want) {
		return
	}
	require(len(got) == len(want), "%s: got %d bytes, want %d", what, len(got), len(want))
	for i := range got {
		if got[i] != want[i] {
			end := min(i+8, len(got))
			failf("%s: at byte %d of %d got % x, want % x", what, i, len(got), got[i:end], want[i:end])
		}
	}
	failf("%s: the bytes changed while they were compared", what)
}
