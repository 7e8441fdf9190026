package bench

import (
	"errors"
	"testing"
)

func TestFillingShowsEveryWrongByte(t *testing.T) {
	p := round{Seed: 1}.filling(initiator)
	for size := 1; size <= 35; size++ {
		buf, poisoned := make([]byte, size), make([]byte, size)
		p.fill(buf)
		p.poison(poisoned)
		if err := p.check(buf); err != nil {
			t.Fatal(err)
		}
		for i, right := range buf {
			buf[i] = poisoned[i]
			if err := p.check(buf); !errors.Is(err, errMismatch) {
				t.Fatalf("byte %d of %d left poisoned: %v", i, size, err)
			}
			buf[i] = right
		}
	}
}

func TestFillingShowsMisplacedData(t *testing.T) {
	r, buf := round{Seed: 1}, make([]byte, 64)
	r.filling(initiator).fill(buf)
	for name, err := range map[string]error{
		"shifted":       r.filling(initiator).check(buf[wordSize:]),
		"reflected":     r.filling(responder).check(buf),
		"another round": round{Seed: 2}.filling(initiator).check(buf),
	} {
		if !errors.Is(err, errMismatch) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
