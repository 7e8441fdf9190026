package sys

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Rings that nobody takes fill first a bell, and then the ringer's own buffer.
func TestNeglectedBellsSilenceNoOther(t *testing.T) {
	const bells, rings = 40, 16
	name := func(i int) string { return fmt.Sprintf("@darter/test/%d/bell/%d", os.Getpid(), i) }
	ringer, err := NewRinger()
	if err != nil {
		t.Fatal(err)
	}
	defer ringer.Close()
	var opened []*Socket
	for i := range bells {
		bell, err := OpenBell(bells, name)
		if err != nil {
			t.Fatal(err)
		}
		defer bell.Close()
		opened = append(opened, bell)
		for range rings {
			if err := ringer.Ring(BellAt(name(i))); err != nil {
				t.Fatal(err)
			}
		}
	}
	for i, bell := range opened {
		if !bell.Hush() || bell.Hush() {
			t.Errorf("bell %d wasn't rung, or can't be hushed", i)
		}
	}
	if _, err := OpenBell(bells, name); !errors.Is(err, unix.EADDRINUSE) {
		t.Errorf("with every name taken, got the error %v", err)
	}
	if err := ringer.Ring(BellAt(name(bells))); !errors.Is(err, unix.ECONNREFUSED) {
		t.Errorf("for a bell that isn't there, got the error %v", err)
	}
}
