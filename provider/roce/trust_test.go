//go:build linux

package roce

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/soft/reliable"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A sink is a host that loses every request.
type sink struct{ rc.Host[reliable.Part] }

func (sink) Room() bool { return true }

func (sink) SendRequest(*ib.Packet, *rc.Message[reliable.Part], int, int) {}

func (sink) Done(*rc.Message[reliable.Part]) {}

func TestOnlyAnUnansweredRequestEndsTrust(t *testing.T) {
	c := &conn{Conn: reliable.Conn{Now: time.Second}}
	c.Machine.Init(rc.Config{MTU: ib.MinMTU}, sink{})
	after := func(d time.Duration, want bool, what string) {
		t.Helper()
		c.Now += d
		c.Machine.Transmit(c.Now, true)
		if c.flush(); c.out.trusted != want {
			t.Errorf("%s: trusted is %v", what, c.out.trusted)
		}
	}
	after(0, false, "never heard")
	c.heardAt = c.Now
	after(time.Hour, true, "idle")
	c.Machine.Push(&rc.Message[reliable.Part]{Opcode: ib.SendOnly})
	after(time.Hour, true, "the first request after a rest")
	after(trustFor/2, true, "its repetition")
	after(trustFor/2, false, "no answer")
	c.heardAt = c.Now
	after(0, true, "any packet")
	c.Machine.Acknowledge(1)
	after(time.Hour, true, "idle again")
}
