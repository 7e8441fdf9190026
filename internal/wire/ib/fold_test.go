package ib

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestExtendAgreesWithTheStandardLibrary(t *testing.T) {
	makeTables()
	source := rand.NewChaCha8([32]byte{})
	data := make([]byte, 4200)
	_, _ = source.Read(data)
	for n := 0; n < len(data); n += 4 {
		r, b := uint32(source.Uint64()), data[n/4%4:][:n]
		if got, want := extend(r, b), ^crc32.Update(^r, crc32.IEEETable, b); got != want {
			t.Fatalf("%#x over %d bytes gives %#x, want %#x", r, n, got, want)
		}
	}
}
