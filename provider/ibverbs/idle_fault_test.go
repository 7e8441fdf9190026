//go:build linux && (amd64 || arm64) && !noibverbs

package ibverbs_test

import (
	"errors"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/ibv"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/ibverbs"
	"github.com/darter-rdma/darter/verbs"
)

// idlePortIsDown is IBV_PORT_DOWN.
const idlePortIsDown = 1

func raiseIdleEvent(t *testing.T, event byte) {
	rig.Check(t, os.WriteFile(idleFile("events"), []byte{event}, 0o600))
}

func expectWords(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("the error is %q, which doesn't say %q", err, word)
		}
	}
}

// failByEvent checks that an event fails connections of both kinds, with callers asleep on them.
func failByEvent(t *testing.T, h *rig.Host, raise func(), want verbs.Event, words ...string) {
	piece := h.Alloc(8).Slice(0, 8)
	ends := []*rig.End{readyEnd(t, h, idlePeer), h.NewEnd().Connect(idleListener)}
	ctx, woken := rig.Context(t), make(chan verbs.Completion, len(ends))
	for _, e := range ends {
		e.Receive(5, piece)
		go func() {
			var c [1]verbs.Completion
			_, _ = e.CQ.Wait(ctx, c[:]) // a failure leaves c without the ID
			woken <- c[0]
		}()
	}
	raise()
	for range ends {
		if c := <-woken; c.ID != 5 || c.Status != verbs.StatusFlushed {
			t.Fatalf("the receive ended with %+v", c)
		}
	}
	for _, e := range ends {
		if err := e.Failure(); !errors.As(err, new(*verbs.QPError)) || e.QP.Query().State != verbs.StateError {
			t.Errorf("the queue pair is in %q, for %q", e.QP.Query().State, err)
		}
		expectWords(t, e.QP.Err(), words...)
	}

	awaited := map[verbs.Event]bool{want: true, {Kind: verbs.EventQPError, QP: ends[0].QP}: true, {Kind: verbs.EventQPError, QP: ends[1].QP}: true}
	for len(awaited) > 0 {
		event, err := h.Device.NextEvent(ctx)
		rig.Check(t, err)
		expectWords(t, event.Err, words...)
		if event.Err = nil; !awaited[event] {
			t.Fatalf("an unexpected event: %+v", event)
		}
		delete(awaited, event)
	}
}

func idlePortDown(t *testing.T) {
	h := openIdle(t, ibverbs.Options{})
	failByEvent(t, h, func() {
		idleSettings{"port_state": idlePortIsDown}.apply(t)
		raiseIdleEvent(t, ibv.EventPortError)
	}, verbs.Event{Kind: verbs.EventPortDown, Port: 1}, "idle0", "down")

	idleSettings{"port_state": ibv.PortActive}.apply(t)
	raiseIdleEvent(t, ibv.EventPortActive)
	if event, err := h.Device.NextEvent(rig.Context(t)); event != (verbs.Event{Kind: verbs.EventPortUp, Port: 1}) {
		t.Fatalf("after the port came back: %+v, %v", event, err)
	}
	readyEnd(t, h, idlePeer).Do(rig.Probe)
}

func idleDeviceFatal(t *testing.T) {
	raise := func() { raiseIdleEvent(t, ibv.EventDeviceFatal) }
	failByEvent(t, openIdle(t, ibverbs.Options{}), raise, verbs.Event{Kind: verbs.EventDeviceFatal}, "idle0")
}

func idleCures(t *testing.T) {
	for _, c := range []struct {
		name     string
		settings idleSettings
		options  ibverbs.Options
		absent   bool // it is as if the host had no adapter
		words    []string
	}{
		{"no-adapter", idleSettings{"devices": 0}, ibverbs.Options{}, true, []string{"no adapter"}},
		{"no-kernel-support", idleSettings{"ibv_get_device_list": int(syscall.ENOSYS)}, ibverbs.Options{}, true, []string{"modprobe"}},
		{"no-permission", idleSettings{"ibv_open_device": int(syscall.EACCES)}, ibverbs.Options{}, false, []string{"/dev/infiniband/uverbs99", "chmod"}},
		{"port-down", idleSettings{"port_state": idlePortIsDown}, ibverbs.Options{}, false, []string{"port 1 of idle0 is down", "ibstat idle0 1"}},
		{"link-down", idleSettings{"port_state": idlePortIsDown, "ethernet": 1}, ibverbs.Options{}, false, []string{"is down", "ip link set lo up"}},
		{"no-subnet-manager", idleSettings{"port_state": ibv.PortInit}, ibverbs.Options{}, false, []string{"no subnet manager", "opensm"}},
		{"no-gid", idleSettings{"gids": 0}, ibverbs.Options{}, false, []string{"no GID", "sminfo"}},
		{"only-roce-v1", idleSettings{"gids": 1, "ethernet": 1}, ibverbs.Options{}, false, []string{"no usable RoCEv2 GID", "ip addr add", "dev lo"}},
		{"no-such-partition", nil, ibverbs.Options{PartitionKey: 0x8099}, false, []string{"0x8099", "idle0/ports/1/pkeys"}},
		{"no-such-port", nil, ibverbs.Options{Port: 2}, false, []string{"Port is 2", "idle0 has only 1"}},
		{"no-such-address", idleSettings{"ethernet": 1}, ibverbs.Options{Addr: netip.MustParseAddr("127.0.0.9")}, false, []string{"127.0.0.9", "ip addr show"}},
		{"no-such-level", nil, ibverbs.Options{ServiceLevel: new(uint8(16))}, false, []string{"at most 15"}},
		{"no-such-adapter", nil, ibverbs.Options{Adapter: "mlx5_0"}, false, []string{`"mlx5_0"`, "choose from idle0"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.settings.apply(t)
			device, err := ibverbs.Open(c.options)
			if err == nil {
				rig.CloseAtEnd(t, device)
			}
			if expectWords(t, err, c.words...); errors.Is(err, verbs.ErrUnsupported) != c.absent {
				t.Errorf("that %q is ErrUnsupported is %t", err, !c.absent)
			}
		})
	}
}

func idleLockedMemory(t *testing.T) {
	rig.LimitLockedMemory(t)
	h := openIdle(t, ibverbs.Options{})
	idleSettings{"ibv_reg_mr": int(syscall.ENOMEM)}.apply(t)
	_, err := h.PD.Register(make([]byte, 1<<20), verbs.MROptions{})
	rig.Is(t, err, verbs.ErrLimit)
	expectWords(t, err, "lock only 64 KiB", "ulimit -l")
}
