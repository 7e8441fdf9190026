package roce

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rc"
	"github.com/darter-rdma/darter/internal/wire/ib"
)

// A sink is a host that loses every request.
type sink struct{ rc.Host[part] }

func (sink) Room() bool { return true }

func (sink) SendRequest(*ib.Packet, *rc.Message[part], int, int) {}

func (sink) Done(*rc.Message[part]) {}

func TestOnlyAnUnansweredRequestEndsTrust(t *testing.T) {
	c := &conn{now: time.Second}
	c.machine.Init(rc.Config{MTU: ib.MinMTU}, sink{})
	after := func(d time.Duration, want bool, what string) {
		t.Helper()
		c.now += d
		c.machine.Transmit(c.now, true)
		if c.flush(); c.out.trusted != want {
			t.Errorf("%s: trusted is %v", what, c.out.trusted)
		}
	}
	after(0, false, "never heard")
	c.heardAt = c.now
	after(time.Hour, true, "idle")
	c.machine.Push(&rc.Message[part]{Opcode: ib.SendOnly})
	after(time.Hour, true, "the first request after a rest")
	after(trustFor/2, true, "its repetition")
	after(trustFor/2, false, "no answer")
	c.heardAt = c.now
	after(0, true, "any packet")
	c.machine.Acknowledge(1)
	after(time.Hour, true, "idle again")
}
