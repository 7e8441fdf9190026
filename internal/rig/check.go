package rig

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait for something that should happen at once. It is so
// long that only a hang reaches it. On an adapter, this package's waits allow more.
const Patience = 20 * time.Second

// patienceHere allows for the adapters of the interop tests, which are in guests with an emulated processor.
func patienceHere() time.Duration {
	if os.Getenv("DARTER_TEST_ADAPTER") != "" {
		return 5 * Patience
	}
	return Patience
}

// Check ends the test if there is any error.
func Check(t testing.TB, errs ...error) {
	if err := errors.Join(errs...); err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// Is ends the test unless err is of the wanted kind, and says each of the phrases.
func Is(t testing.TB, err, want error, phrases ...string) {
	if !errors.Is(err, want) {
		t.Helper()
		t.Fatalf("the error is %q, want %q", err, want)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Helper()
			t.Fatalf("the error %q doesn't say %q", err, phrase)
		}
	}
}

// WantText fails the test unless a text has each of some parts.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("there is no %q in:\n%s", part, text)
		}
	}
}

// Context returns a context that ends after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patienceHere())
	t.Cleanup(cancel)
	return ctx
}

// Eventually ends the test unless a condition comes true within Patience.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patienceHere() {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// Pattern returns n bytes that depend on the seed and on their place.
func Pattern(seed uint64, n int) []byte {
	source, b := rand.NewPCG(seed, 0), make([]byte, n+8)
	for i := 0; i < n; i += 8 {
		binary.LittleEndian.PutUint64(b[i:], source.Uint64())
	}
	return b[:n]
}

// Fill sets every byte of b to value.
func Fill(b []byte, value byte) {
	if len(b) > 0 {
		b[0] = value
	}
	for done := 1; done < len(b); done *= 2 {
		copy(b[done:], b[:done])
	}
}

// CloseAtEnd closes an object when the test ends, and fails the test at an error.
func CloseAtEnd(t testing.TB, object io.Closer) {
	t.Cleanup(func() {
		if err := object.Close(); err != nil {
			t.Errorf("at the end of the test: %v", err)
		}
	})
}

// HoldsOnly reports whether every byte of b is value.
func HoldsOnly(b []byte, value byte) bool { return bytes.Count(b, []byte{value}) == len(b) }

// Bounded runs a call that must return though its peer is frozen.
func Bounded(t *testing.T, call func() error) error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-time.After(patienceHere()):
		t.Fatal("the call waits for a frozen peer")
		return nil
	}
}

// Each makes the test parallel, and runs a subtest for each value in turn.
func Each[T any](t *testing.T, values []T, test func(*testing.T, T)) {
	t.Parallel()
	for _, value := range values {
		t.Run(fmt.Sprint(value), func(t *testing.T) { test(t, value) })
	}
}

// UnderRaceDetector reports whether the tests were built with it.
func UnderRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Slowed reports whether the race detector, or QEMU's emulation of the process, makes all work several times as slow.
func Slowed() bool { return UnderRaceDetector() || os.Getenv("QEMU_LD_PREFIX") != "" }

// Lacking skips the test for want of something, or under CI fails it.
func Lacking(t *testing.T, what string, err error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this host lacks %s: %v", what, err)
	}
	t.Skipf("this host lacks %s: %v", what, err)
}

// NeedLinux skips the test on other systems, which lack something.
func NeedLinux(t testing.TB, what string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skipf("this system lacks %s", what)
	}
}
