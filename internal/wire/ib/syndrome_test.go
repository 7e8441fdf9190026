package ib_test

import (
	"math"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

func TestCredits(t *testing.T) {
	table := []int{
		0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192,
		256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768,
	}
	for code, want := range table {
		if got, ok := ib.Syndrome(code).Credits(); !ok || got != want {
			t.Errorf("code %d gives %d, %v; want %d", code, got, ok, want)
		}
	}
	code := 0
	for n := -1; n < 100_000; n++ {
		if code+1 < len(table) && table[code+1] == n {
			code++
		}
		if got := ib.Credits(n); got != ib.Syndrome(code) {
			t.Fatalf("%d credits have the code %d, want %d", n, got, code)
		}
	}
	if got := ib.Credits(math.MaxInt); got != 30 {
		t.Errorf("the most credits have the code %d", got)
	}
	for _, s := range []ib.Syndrome{ib.NoCredits, ib.NotReady | 3, ib.SequenceError} {
		if _, ok := s.Credits(); ok {
			t.Errorf("%#x has credits", uint8(s))
		}
	}
}

func TestDelay(t *testing.T) {
	for code, ms := range [32]float64{
		655.36, 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12, 0.16, 0.24, 0.32, 0.48, 0.64, 0.96, 1.28, 1.92,
		2.56, 3.84, 5.12, 7.68, 10.24, 15.36, 20.48, 30.72, 40.96, 61.44, 81.92, 122.88, 163.84, 245.76, 327.68, 491.52,
	} {
		if got, want := (ib.NotReady | ib.Syndrome(code)).Delay(), time.Duration(math.Round(ms*1e6)); got != want {
			t.Errorf("code %d gives %v, want %v", code, got, want)
		}
	}
}

func TestSyndromes(t *testing.T) {
	for s, want := range map[ib.Syndrome]struct {
		kind ib.Syndrome
		name string
	}{
		0x1f: {ib.ACK, "ACK"}, 0x2c: {ib.NotReady, "receiver not ready"}, 0x41: {0x40, "syndrome 65"},
		0x60: {ib.NAK, "sequence error"}, 0x61: {ib.NAK, "invalid request"}, 0x62: {ib.NAK, "remote access error"},
		0x63: {ib.NAK, "remote operational error"}, 0x64: {ib.NAK, "syndrome 100"},
	} {
		if s.Kind() != want.kind || s.String() != want.name {
			t.Errorf("%#x is %#x, %q", uint8(s), uint8(s.Kind()), s)
		}
	}
}
