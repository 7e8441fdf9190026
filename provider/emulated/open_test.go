//go:build linux

package emulated_test

import (
	"context"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/mux"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/emulated"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/provider/roce"
	"github.com/darter-rdma/darter/verbs"
)

func TestOptionsAreChecked(t *testing.T) {
	over := rig.NewHost(t, overSHM).Device
	for _, options := range []emulated.Options{{QueuePairs: -1}, {QueuePairs: 17}, {Depth: -1}, {Depth: 7}, {Depth: 4097}} {
		field := "QueuePairs"
		if options.Depth != 0 {
			field = "Depth"
		}
		_, err := emulated.Open(over, options)
		rig.Is(t, err, verbs.ErrInvalid)
		expectMention(t, err, field)
	}
}

func TestExtremeOptionsWork(t *testing.T) {
	for _, options := range []emulated.Options{{QueuePairs: 16, Depth: 9}, {QueuePairs: 1, Depth: 4096}} {
		client, server := rig.NewHost(t, opener(overSHM, options)), rig.NewHost(t, opener(overSHM, emulated.Options{}))
		newConnection(t, client, server).join(server.ListenLocally()).use()
		newConnection(t, server, client).join(client.ListenLocally()).use()
	}
}

func TestEndsAgreeOnTheSmallerMTU(t *testing.T) {
	narrow, wide := rig.NewHost(t, small.Open), rig.NewHost(t, onRoCE.Open)
	newConnection(t, narrow, wide).join(wide.ListenLocally()).use()
	newConnection(t, wide, narrow).join(narrow.ListenLocally()).use()
}

func TestUnfitDevicesAreRefused(t *testing.T) {
	_, err := emulated.Open(nil, emulated.Options{})
	rig.Is(t, err, verbs.ErrInvalid)

	for _, open := range []func() (*verbs.Device, error){func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) }, onSHM.Open} {
		_, err = emulated.Open(rig.NewHost(t, open).Device, emulated.Options{})
		rig.Is(t, err, verbs.ErrUnsupported)
		expectMention(t, err, "has no datagrams")
	}

	closed, err := overSHM()
	rig.Check(t, err, closed.Close())
	_, err = emulated.Open(closed, emulated.Options{})
	rig.Is(t, err, verbs.ErrClosed)
}

func TestDeviceBeneathIsSharedAndOutlasts(t *testing.T) {
	beneath := rig.NewHost(t, overRoCE(roce.Options{}))
	open := func() (*verbs.Device, error) { return emulated.Open(beneath.Device, emulated.Options{}) }
	direct := newConnection(t, beneath, beneath).join(beneath.ListenLocally())
	t.Run("emulated", func(t *testing.T) {
		client, server := rig.NewHost(t, open), rig.NewHost(t, open)
		if wire := client.Device.Wire(); wire != "emulated/roce" {
			t.Errorf("the wire is %q", wire)
		}
		newConnection(t, client, server).join(server.ListenLocally()).use()
	})
	direct.use()
}

func TestDeviceHasOneExchange(t *testing.T) {
	device, err := emulated.Open(rig.NewHost(t, overSHM).Device, emulated.Options{})
	rig.Check(t, err)
	rig.CloseAtEnd(t, device)
	provider := driver.Unwrap(device).(mux.Provider)
	_, err = provider.OpenExchange(time.Minute)
	rig.Check(t, err)
	_, err = provider.OpenExchange(time.Minute)
	rig.Is(t, err, verbs.ErrInUse)
}

func TestConnectionsTakeNoDescriptorsOrGoroutines(t *testing.T) {
	overEach(t, func(t *testing.T, open func() (*verbs.Device, error)) {
		rig.Alone(t, func() {
			client, server := rig.NewHost(t, open), rig.NewHost(t, open)
			ln := server.ListenLocally()
			connect := func(n int) {
				for range n {
					newConnection(t, client, server).join(ln).use()
				}
			}
			connect(8) // so that every pair of the shared queue pairs has met
			rig.LeaksNothing(t, func() { connect(50) })
			rig.WantIdle(t, "with idle connections")
		})
	})
}

func TestNothingIsLeftAfterClose(t *testing.T) {
	overEach(t, func(t *testing.T, open func() (*verbs.Device, error)) {
		round := func(t *testing.T) {
			client, server := rig.NewHost(t, open), rig.NewHost(t, open)
			ln := server.ListenLocally()
			c := newConnection(t, client, server).join(ln)
			c.use()
			c.client.Post(rig.Request(verbs.OpSend, c.near, 1, verbs.Remote{})) // which finds no receive

			rejected := dial(rig.Context(t), client.NewEnd(), ln)
			rig.Check(t, next(t, ln).Reject(nil))
			expectMention(t, <-rejected, "reject")

			// This one's request is left with the listener.
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			if <-dial(ctx, client.NewEnd(), ln) == nil {
				t.Error("a client has connected that wasn't accepted")
			}
		}
		t.Run("first", round) // starts what the process keeps
		rig.LeaksNothing(t, func() { t.Run("second", round) })
	})
}

func TestOpenWithoutDescriptorsLeaksNothing(t *testing.T) {
	rig.Alone(t, func() {
		rig.FailAtEveryStep(t, func() error {
			device, err := onSHM.Open()
			if err != nil {
				return err
			}
			return device.Close()
		})
	})
}
