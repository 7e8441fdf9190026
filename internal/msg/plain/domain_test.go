package plain

import (
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

func pinningDomain(t *testing.T) (*Domain, *adaptertest.Adapter) {
	adapter := adaptertest.Mimic{Wire: "iwarp"}.Open(t)
	pd, err := adapter.Device.NewPD()
	rig.Check(t, err)
	rig.CloseAtEnd(t, pd)
	return NewDomain(adapter.Device, pd), adapter
}

func TestMessageIsWeighedAgainstTwoCopies(t *testing.T) {
	d, _ := pinningDomain(t)
	d.costs, d.measured = costs{short: time.Millisecond, long: time.Millisecond, copying: time.Millisecond}, true
	buf := make([]byte, longSample*3/4)
	if mr := d.Register(buf, verbs.LocalWrite); mr != nil {
		t.Error("an access was registered, though one copy is faster", mr.Close())
	}
	mr := d.Expose(buf, false)
	if mr == nil {
		t.Fatal("a message is copied twice, though registering is faster")
	}
	rig.Check(t, mr.Close())
}

func TestFailedMeasurementIsRepeated(t *testing.T) {
	d, adapter := pinningDomain(t)
	if adapter.Allow(0); d.threshold(1) != mostThreshold || d.measured {
		t.Fatal("it measured without locked memory")
	}
	adapter.Allow(1 << 30)
	for range retryAfter {
		d.threshold(1)
	}
	if !d.measured {
		t.Fatal("it didn't measure again")
	}
}
