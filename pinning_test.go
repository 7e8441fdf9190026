package darter_test

import (
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestAdapterPinsNothingUntilAConnectionUsesIt(t *testing.T) {
	const size = 1 << 20
	adapter := likeRXE.Open(t)
	ctx, node := rig.Context(t), open(t, afar(t, "", adapter))
	node.AssumeLockedMemoryLimit(1 << 30)
	_, target := connect(t, open(t, afar(t, "")), node)
	region := target.newRegion(t, size, true)
	key := grantPart(t, region, 0, size, everyRight).Key()
	if got := adapter.Registered(); got != nil {
		t.Fatalf("the idle adapter registered %v", got)
	}

	a, b := connect(t, open(t, afar(t, "", likeRXE.Open(t))), node)
	wantRoute(t, a, b, "ibverbs ibverbs", "")
	adapter.Registered()
	text, back := rig.Pattern(1, size), make([]byte, size)
	rig.Check(t, a.Put(ctx, key.At(0), text), b.Put(ctx, a.grant(t, back, everyRight).Key().At(0), region.Bytes()))
	rig.Check(t, b.Send(ctx, 0, nil), errorOf(a.Recv(ctx, 0, nil)))
	if same(t, back, text); adapter.Registered() != nil {
		t.Fatal("the connection didn't pin the region")
	}
}

func TestRegionsLeaveLockedMemoryToGrantsAndConnections(t *testing.T) {
	const limit = 8 << 20
	adapter := likeRXE.Open(t)
	adapter.Allow(limit)
	from, node := open(t, afar(t, "", likeRXE.Open(t))), open(t, afar(t, "", adapter))
	node.AssumeLockedMemoryLimit(limit)
	_, b := connect(t, from, node)
	region := b.newRegion(t, 5<<20, true)
	rig.Check(t, grantPart(t, region, 0, 5<<20, everyRight).Revoke(rig.Context(t)))

	before := adapter.Locked()
	for range 2 { // closing gives the share back
		var regions []*darter.Region
		for range 7 {
			regions = append(regions, b.newRegion(t, 1<<20, true))
		}
		if got := adapter.Locked() - before; got != limit/4 {
			t.Fatalf("the regions pin %d bytes", got)
		}
		c, d := connect(t, from, node)
		wantRoute(t, c, d, "ibverbs ibverbs", "")
		rig.Check(t, d.Close())
		for _, r := range regions {
			rig.Check(t, r.Close())
		}
	}
}

func TestConnectionWaitsForNoRegistration(t *testing.T) {
	from, to := open(t, afar(t, "", likeRXE.Open(t))), open(t, afar(t, "", likeRXE.Open(t)))
	defer to.HoldRegistrations()()
	a, b := connect(t, from, to)
	wantRoute(t, a, b, "ibverbs ibverbs", "")
}
