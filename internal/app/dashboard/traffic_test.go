package dashboard

import (
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/top"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestAnAliasShiftsNoHostsTraffic(t *testing.T) {
	sending := func(name string, rate float64) top.Host {
		return top.Host{Name: name, Ports: []diag.Rate{{BytesSent: &rate}}}
	}
	var r recorder
	record := func() {
		r.record(&top.Update{Hosts: []top.Host{sending("a", 1), sending("also-a", 1), sending("b", 5)}}, nil)
	}
	record()
	for range 2 {
		r.leaveOut([]diag.Alias{{Name: "also-a", SameAs: "a"}})
		record()
	}
	got, err := r.traffic(1)
	rig.Check(t, err)
	if len(got.Hosts) != 2 || len(got.Ages) != 2 || *got.Now.Sent != 6 || got.Busiest[0].Host != 1 || *got.Chosen.Sent[0] != 5 {
		t.Errorf("got %+v", got)
	}
}
