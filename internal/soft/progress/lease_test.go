package progress

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
)

// leased returns a link that pollers have for an hour.
func leased(m *Monitor) *Link {
	l := &Link{engine: new(idleEngine), monitor: m}
	l.mode.Store(claimed)
	l.lease.term, l.lease.listed = time.Hour, true
	l.lease.ends.Store(int64(sys.Elapsed() + time.Hour))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claims = append(m.claims, l)
	return l
}

func TestEndedLeaseLapsesAlone(t *testing.T) {
	m, err := NewMonitor(Tuning{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, m)
	kept := leased(m)
	for range 2 { // with no alarm, and then with a late one
		l := leased(m)
		l.endLease()
		rig.Eventually(t, "the background has the link", func() bool { return !l.Claimed() })
		if !kept.Claimed() || m.alarm.Load() != kept.lease.ends.Load() {
			t.Fatalf("the other link: claimed %t until %d, with the alarm at %d", kept.Claimed(), kept.lease.ends.Load(), m.alarm.Load())
		}
	}
}

// Owners that queue for the monitor's lock keep the monitor waiting for their links, and with it every packet.
func TestOwnersDontQueueForAnAlarmThatIsSet(t *testing.T) {
	m := new(Monitor)
	l := leased(m)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.alarm.Store(int64(sys.Elapsed() + time.Minute))
	await(t, start(l.renew), "a renewal")
	m.alarm.Store(1)
	await(t, start(l.endLease), "the end of a lease")
}
