package rc

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/wire/ib"
)

func TestPaceSlowsAndWearsOff(t *testing.T) {
	var p pace
	now := time.Second
	inAMillisecond := func() (packets int) {
		for end := now + time.Millisecond; now < end; now += time.Microsecond {
			for burst := 0; burst < 4 && p.take(now); burst++ {
				packets++
			}
		}
		return packets
	}
	free := inAMillisecond()
	p.slow(now)
	once := inAMillisecond()
	p.slow(now)
	if twice := inAMillisecond(); once > free/4 || twice > once*3/4 || twice == 0 {
		t.Errorf("%d packets at first, %d after one sign and %d after two", free, once, twice)
	}
	if now += time.Second; inAMillisecond() != free {
		t.Error("the pace hasn't worn off")
	}
}

func TestNotificationPacesALongRead(t *testing.T) {
	const packets = 400
	s := newScript(t, Config{MTU: ib.MinMTU, PeerReads: 1})
	s.give(ib.Packet{Opcode: ib.Congestion}, packet(ib.ReadRequest, 0, packets*ib.MinMTU))
	sent := len(s.flush())
	if sent > maxBurst+1 || s.Pending() || s.Deadline() <= s.now {
		t.Fatalf("%d packets went at once, and the rest is due in %v", sent, s.Deadline()-s.now)
	}
	for s.Deadline() != 0 {
		s.now = s.Deadline()
		sent += len(s.flush())
	}
	if sent != packets {
		t.Errorf("%d packets went in all", sent)
	}
}

// A deadline that has passed would have the host's timer fire again and again.
func TestPaceSetsNoDeadlineWithoutRoom(t *testing.T) {
	s := newScript(t, Config{MTU: ib.MinMTU, PeerReads: 1})
	s.give(ib.Packet{Opcode: ib.Congestion}, packet(ib.ReadRequest, 0, 400*ib.MinMTU))
	s.flush()
	s.now, s.room = s.Deadline(), 0
	if s.flush(); s.Deadline() != 0 || !s.Pending() {
		t.Fatalf("without room the deadline is %v, and Pending %v", s.Deadline(), s.Pending())
	}
	if s.room = 1; len(s.flush()) != 1 {
		t.Error("nothing goes once there is room")
	}
}
