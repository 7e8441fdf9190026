package promote_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/darter-rdma/darter/internal/msg/promote"
	"github.com/darter-rdma/darter/internal/wire/message"
)

// A bystander is a host that is always ready, and leaves the rest to the test.
type bystander struct{}

func (bystander) Tell(message.Kind) {}
func (bystander) Connect()          {}
func (bystander) Abandoned()        {}
func (bystander) Exposed() bool     { return false }
func (bystander) Drained() bool     { return true }
func (bystander) SendSwitch() bool  { return true }
func (bystander) Swap() bool        { return true }
func (bystander) Resumed()          {}

func TestOnlyWhatIsDueIsTaken(t *testing.T) {
	var h bystander
	var s promote.Switch
	// accepts does what is possible, and checks which messages the switch would then take.
	accepts := func(due ...message.Kind) {
		t.Helper()
		s.Step(h)
		for _, kind := range []message.Kind{message.Promote, message.Demote, message.Stay, message.Switch, message.Resume, message.Ping} {
			trial := s
			err := trial.Take(h, kind)
			if slices.Contains(due, kind) != (err == nil) || err != nil && (!errors.Is(err, promote.ErrOutOfTurn) || trial != s) {
				t.Fatalf("kind %d for %+v gives %v", kind, s, err)
			}
		}
	}
	after := func(kind message.Kind, due ...message.Kind) {
		t.Helper()
		if err := s.Take(h, kind); err != nil {
			t.Fatal(err)
		}
		accepts(due...)
	}

	s = promote.Switch{Leads: true}
	accepts(message.Promote)
	s.Propose()
	accepts(message.Promote, message.Stay)
	after(message.Promote)
	s.Connected(h, true)
	accepts(message.Switch)
	after(message.Switch)
	s.Swapped(h)
	accepts(message.Demote)
	after(message.Demote, message.Switch)
	after(message.Switch)
	s.Swapped(h)
	accepts(message.Promote)

	s = promote.Switch{}
	after(message.Promote)
	s.Propose()
	accepts(message.Stay, message.Switch)
	after(message.Switch)
	s.Swapped(h)
	accepts(message.Resume)
	after(message.Resume, message.Demote)
	s.Propose()
	accepts(message.Demote)
	after(message.Demote, message.Switch)
	after(message.Switch)
	s.Swapped(h)
	after(message.Resume, message.Promote)
}
