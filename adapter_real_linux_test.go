package darter_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/adaptertest"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// These tests repeat on a real adapter those of adapter_test.go that need no control of it.

// afarWith is afar for a real adapter.
func afarWith(t *testing.T, transport string, adapter *verbs.Device) darter.Options {
	options := afar(t, transport)
	options.Devices = append(options.Devices, adapter)
	return options
}

func TestNodeTakesARealAdapterUnasked(t *testing.T) {
	adaptertest.NeedReal(t, func(t *testing.T, device *verbs.Device) {
		with, without := open(t, afarWith(t, "", device)), open(t, afar(t, ""))
		a, b := connect(t, open(t, afarWith(t, "", device)), with)
		if wantRoute(t, a, b, "ibverbs ibverbs", ""); a.Route().Adapter != device.Adapter() {
			t.Fatalf("the route is %+v", a.Route())
		}
		useEveryOperation(t, a, b, 32<<10+1)
		a, b = connect(t, with, without)
		wantRoute(t, a, b, "iwarp iwarp", "the listener doesn't have it")
		a, b = connect(t, without, with)
		wantRoute(t, a, b, "iwarp iwarp", "the dialer doesn't have it")

		// Only siw shares the host's own TCP, and so meets software without a second host.
		if !strings.HasPrefix(device.Adapter(), "siw") {
			return
		}
		insistent := open(t, afarWith(t, device.Transport(), device))
		for transports, nodes := range map[string][2]*darter.Node{"ibverbs iwarp": {insistent, without}, "iwarp ibverbs": {without, insistent}} {
			t.Run(transports, func(t *testing.T) {
				a, b := connect(t, nodes[0], nodes[1])
				wantRoute(t, a, b, transports, "")
				useEveryOperation(t, a, b, 1<<20+1)
				useEveryOperation(t, b, a, 1<<20+1)
				streamBothWays(t, nodes[0], nodes[1])
			})
		}
	})
}

// withLockedMemory runs the rest of a test in a process that can lock only so many bytes.
func withLockedMemory(t *testing.T, bytes uint64, test func()) {
	var options []rig.Option
	if os.Geteuid() == 0 { // whom the limit doesn't bind
		options = append(options, rig.OtherUser(t))
	}
	rig.Alone(t, func() {
		rig.Check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: bytes, Max: bytes}))
		test()
	}, options...)
}

func TestRealLimitOnLockedMemoryLeadsToTheNextTransport(t *testing.T) {
	adaptertest.NeedReal(t, func(t *testing.T, device *verbs.Device) {
		withLockedMemory(t, 64<<10, func() {
			a, b := pair(t, afarWith(t, "", device))
			wantRoute(t, a, b, "iwarp iwarp", "ulimit -l")
			a.newRegion(t, 1<<20, true)
			useEveryOperation(t, a, b, 1<<20)
			_, address := listenAt(t, afarWith(t, "", device), "")
			rig.Is(t, dialError(t, afarWith(t, device.Transport(), device), address), darter.ErrTransport, "ulimit -l")
		})
	})
}

func TestRegionLeavesTheRealLimitToItsGrant(t *testing.T) {
	adaptertest.NeedReal(t, func(t *testing.T, device *verbs.Device) {
		withLockedMemory(t, 8<<20, func() {
			a, b := pair(t, insistOn(device))
			key := grantPart(t, b.newRegion(t, 5<<20, true), 0, 5<<20, everyRight).Key()
			rig.Check(t, a.Put(rig.Context(t), key.At(5<<20-1), []byte{1}))
		})
	})
}

func TestMessageLongerThanTheRealLimitOnLockedMemory(t *testing.T) {
	const limit = 4 << 20
	adaptertest.NeedReal(t, func(t *testing.T, device *verbs.Device) {
		withLockedMemory(t, limit, func() {
			a, b := pair(t, insistOn(device))
			ctx, text := rig.Context(t), rig.Pattern(1, 2*limit)
			sent := aside(t, func() error { return a.Send(ctx, 0, text) })
			b.expectText(t, 0, text)
			sent()
			region := b.newRegion(t, 2*limit, true)
			rig.Is(t, errorOf(region.Grant(0, 2*limit, darter.Read)), darter.ErrLimit, "ulimit -l")
			useEveryOperation(t, a, b, 32<<10+1)
		})
	})
}
