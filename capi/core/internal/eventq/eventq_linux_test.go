package eventq

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// A reader plays the C program.
type reader struct {
	*Queue[int]
	fd int
}

func newReader(t *testing.T) reader {
	fd, err := unix.Eventfd(0, unix.EFD_SEMAPHORE|unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, unix.Close(fd)) })
	return reader{New[int](fd), fd}
}

func (r reader) takeToken() bool {
	var token [8]byte
	_, err := unix.Read(r.fd, token[:])
	return err == nil
}

// drain returns an event for each token, or zero where there is none.
func (r reader) drain() (events []int) {
	for r.takeToken() {
		event, _ := r.Pop()
		events = append(events, event)
	}
	return events
}

func TestEventsGoWithTheirSource(t *testing.T) {
	r := newReader(t)
	var kept, doomed Source
	for event, source := range []*Source{&doomed, &kept, &doomed, &kept, &doomed} {
		r.Push(source, event+1)
	}
	r.takeToken()
	if event, ok := r.Pop(); event != 1 || !ok {
		t.Fatalf("the first event is %d", event)
	}
	if delivered := r.Forget(&doomed); delivered != 1 {
		t.Errorf("%d events were delivered, want 1", delivered)
	}
	r.Push(&doomed, 6)
	if events := r.drain(); !slices.Equal(events, []int{2, 4}) {
		t.Errorf("the events left are %v, want 2 and 4", events)
	}
}

func TestQueueIsBounded(t *testing.T) {
	r := newReader(t)
	var source Source
	for event := range Limit + 1 {
		if taken := r.Push(&source, event); taken != (event < Limit) {
			t.Fatalf("Push reports %v for event %d", taken, event)
		}
	}
	if events := r.drain(); len(events) != Limit || !slices.IsSorted(events) {
		t.Errorf("got %d events, or not in order", len(events))
	}
}

func TestQueueThatIsNeverEmptyDoesNotGrow(t *testing.T) {
	r := newReader(t)
	var source Source
	r.Push(&source, 0)
	for event := range 1000 {
		r.Push(&source, event+1)
		if got, _ := r.Pop(); got != event || cap(r.entries) > 8 {
			t.Fatalf("got event %d for %d, with room for %d", got, event, cap(r.entries))
		}
	}
}

func TestClosedQueueLeavesTheDescriptorAlone(t *testing.T) {
	r := newReader(t)
	r.Close()
	if r.Push(new(Source), 1); r.takeToken() {
		t.Error("the descriptor has a token")
	}
}
