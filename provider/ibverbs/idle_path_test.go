//go:build linux && (amd64 || arm64) && !noibverbs

package ibverbs_test

import (
	"context"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// idleListener is where the idle device pretends to connect. Nothing is sent.
const idleListener = "127.0.0.1:7471"

// idleClasses has a partition that is second in the device's table.
var idleClasses = ibverbs.Options{TrafficClass: new(uint8(104)), ServiceLevel: new(uint8(3)), PartitionKey: 0x8012}

// idlePaths connects out of band, where the provider makes the whole path.
func idlePaths(t *testing.T) {
	otherSubnet, smaller := idlePeer, idlePeer
	otherSubnet.GID[7], smaller.MTU = 1, 512
	onRoCE := func(address string) verbs.QPAddress {
		return verbs.QPAddress{GID: netip.MustParseAddr(address).As16(), QPN: 77, MTU: 4096, UDPPort: 4791}
	}
	ethernet := idleSettings{"ethernet": 1}
	for _, c := range []struct {
		name     string
		settings idleSettings
		options  ibverbs.Options
		peer     verbs.QPAddress
		wire     string
		journal  []string
	}{
		{"local", nil, ibverbs.Options{}, idlePeer, "infiniband", []string{"path port=1 lid=9 level=0 global=0", "mtu bytes=2048", "partition index=0"}},
		{"smaller-mtu", nil, ibverbs.Options{}, smaller, "infiniband", []string{"mtu bytes=512"}},
		{"other-subnet", nil, ibverbs.Options{}, otherSubnet, "infiniband", []string{"path port=1 lid=9 level=0 global=1"}},
		{"port-needs-header", idleSettings{"needs_header": 1}, ibverbs.Options{}, idlePeer, "infiniband", []string{"path port=1 lid=9 level=0 global=1"}},
		{"classes", nil, idleClasses, otherSubnet, "infiniband", []string{"path port=1 lid=9 level=3 global=1 class=104", "partition index=1"}},
		// The table has a gap, and the same address for version 1 of RoCE.
		{"roce-ipv4", ethernet, idleClasses, onRoCE("127.0.0.1"), "roce", []string{"path port=1 lid=0 level=3 global=1 class=104 source=3"}},
		{"roce-ipv6", ethernet, ibverbs.Options{}, onRoCE("::1"), "roce", []string{"path port=1 lid=0 level=0 global=1 class=0 source=1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.settings.apply(t)
			h := openIdle(t, c.options)
			own, err := readyEnd(t, h, c.peer).QP.Address()
			rig.Check(t, err)
			expectJournal(t, c.journal...)
			if h.Device.Wire() != c.wire || own.MTU != 2048 || c.wire == "infiniband" && (own.LID != 7 || own.GID[15] != 7 || own.UDPPort != 0) {
				t.Errorf("the wire is %s, and the address %+v", h.Device.Wire(), own)
			}
		})
	}
}

// idleOwnAddress chooses what a peer is told out of band.
func idleOwnAddress(t *testing.T) {
	idleSettings{"ethernet": 1}.apply(t)
	for want, options := range map[string]ibverbs.Options{"127.0.0.1": {}, "::1": {Port: 1, Addr: netip.IPv6Loopback()}} {
		own, err := openIdle(t, options).NewEnd().QP.Address()
		if got := netip.AddrFrom16(own.GID).Unmap(); err != nil || got.String() != want {
			t.Errorf("the address is %v, %v; want %s", got, err, want)
		}
	}
}

func idleHandles(t *testing.T) {
	h := openIdle(t, idleClasses)
	otherSubnet := idlePeer.Path()
	otherSubnet.GID[7] = 1
	ownClass := otherSubnet
	ownClass.TrafficClass, ownClass.HopLimit = 32, 5
	for path, want := range map[verbs.Path]string{
		{LID: 9}:    "handle port=1 lid=9 level=3 global=0",
		otherSubnet: "handle port=1 lid=9 level=3 global=1 class=104",
		ownClass:    "handle port=1 lid=9 level=3 global=1 class=32 source=0 hops=5",
	} {
		ah, err := h.PD.NewAH(path)
		rig.Check(t, err)
		rig.Check(t, ah.Close())
		expectJournal(t, want)
	}
}

// idleConnectedClasses connects by address, where the subnet's administrator makes the path.
func idleConnectedClasses(t *testing.T) {
	openIdle(t, ibverbs.Options{}).NewEnd().Connect(idleListener)
	expectJournal(t, "path port=1 lid=9 level=2 global=0 class=0", "mtu bytes=1024")

	zero := new(uint8)
	forced := openIdle(t, ibverbs.Options{TrafficClass: zero, ServiceLevel: zero})
	*zero = 9 // too late
	forced.NewEnd().Connect(idleListener)
	expectJournal(t, "class 0", "path port=1 lid=9 level=0 global=0 class=0")

	h := openIdle(t, idleClasses)
	_, err := h.NewEnd().QP.Connect(rig.Context(t), idleListener, verbs.ConnOptions{})
	expectWords(t, err, "is in partition 0xffff, not 0x8012", "ip link add")

	idleSettings{"route_partition": int(idleClasses.PartitionKey)}.apply(t)
	h.NewEnd().Connect(idleListener)
	expectJournal(t, "path port=1 lid=9 level=3 global=0 class=104", "partition index=1")
}

func idleLookUps(t *testing.T) {
	h := openIdle(t, ibverbs.Options{})
	h.NewEnd().Connect(idleListener)
	expectJournal(t, "lookup", "route records=0")
	idleSettings{"ibacm": 1}.apply(t)
	h.NewEnd().Connect(idleListener)
	expectJournal(t, "lookup", "route records=1")

	idleSettings{"ibacm_stuck": 1}.apply(t)
	e, result := h.NewEnd(), make(chan error)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, err := e.QP.Connect(ctx, idleListener, verbs.ConnOptions{})
		result <- err
	}()
	rig.Eventually(t, "the look-up has begun", func() bool {
		journal, _ := os.ReadFile(idleFile("journal"))
		return strings.Contains(string(journal), "lookup")
	})
	cancel()
	rig.Is(t, rig.Bounded(t, func() error { return <-result }), context.Canceled)
	idleSettings{"ibacm_stuck": 0}.apply(t)
	e.Connect(idleListener)
}
