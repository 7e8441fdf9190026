package stream

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestRingAgreesWithABuffer(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var ring Ring
	var model bytes.Buffer
	size := func() int { return random.IntN(1 << random.IntN(18)) }
	read := func() {
		got := make([]byte, 2*size())
		if want := model.Next(len(got)); !bytes.Equal(got[:ring.Read(got)], want) || ring.Len() != model.Len() {
			t.Fatalf("a read of %d bytes differs, and leaves %d instead of %d", len(want), ring.Len(), model.Len())
		}
		if random.IntN(4) == 0 {
			ring.Shrink()
		}
	}
	for range 2000 {
		message := make([]byte, size())
		_, _ = source.Read(message) // it never fails
		// The start of a message may go straight to a reader, who may then give up.
		direct := 0
		if ring.Len() == 0 {
			direct = random.IntN(len(message) + 1)
		}
		ring.Reserve(len(message))
		for at := direct; at < len(message); {
			if at += copy(ring.Reserved(at), message[at:min(len(message), at+1+4*size())]); random.IntN(4) == 0 {
				read()
			}
		}
		if random.IntN(2) == 0 {
			ring.Fill(message[:direct])
			direct = 0
		}
		ring.Commit(direct)
		model.Write(message[direct:])
		read()
	}
}

func TestShrinkFreesOnlyALargeRing(t *testing.T) {
	for size, want := range map[int]int{1: minRing, idleRing: idleRing, idleRing + 1: 0} {
		var ring Ring
		ring.Reserve(size)
		ring.Commit(size)
		if ring.Shrink(); len(ring.buf) != want {
			t.Errorf("after a message of %d bytes the ring keeps %d, not %d", size, len(ring.buf), want)
		}
	}
}
