//go:build linux

package fault

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

// A stuckLog blocks at the first warning, until it is released.
type stuckLog struct {
	slog.Handler
	entered, release chan struct{}
}

func (stuckLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (l stuckLog) WithAttrs([]slog.Attr) slog.Handler { return l }

func (l stuckLog) Handle(context.Context, slog.Record) error {
	close(l.entered)
	<-l.release
	return nil
}

func TestStuckLogHoldsUpNobody(t *testing.T) {
	log := stuckLog{entered: make(chan struct{}), release: make(chan struct{})}
	defer close(log.release)
	server := rig.NewHost(t, func() (*verbs.Device, error) { return shm.Open(shm.Options{Logger: slog.New(log)}) })
	ln, target := server.ListenLocally(), server.Heap(8)
	write := func(to verbs.Remote) verbs.Status {
		h := rig.NewHost(t, func() (*verbs.Device, error) { return shm.Open(shm.Options{}) })
		end := h.NewEnd()
		end.Join(server.NewEnd(), ln)
		end.Post(rig.Request(verbs.OpWrite, h.Heap(8), 8, to))
		return end.Next().Status
	}
	refused := write(verbs.Remote{Key: ^target.Remote(0).Key})
	<-log.entered
	if served := write(target.Remote(0)); refused != verbs.StatusRemoteAccess || served != verbs.StatusSuccess {
		t.Errorf("the writes ended with %q and %q", refused, served)
	}
}

func TestUnreadEventsHoldLittleMemory(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const connections = 200
	h := overIWARP.host(t)
	ln, before := h.ListenLocally(), heap()
	for range connections {
		client, server := h.NewEnd(), h.NewEnd()
		client.Join(server, ln)
		rig.Check(t, client.QP.Disconnect(t.Context()), client.QP.Close(), server.QP.Close(), client.CQ.Close(), server.CQ.Close())
	}
	if each := (heap() - before) / connections; each > 32<<10 {
		t.Errorf("each closed connection still takes %d bytes", each)
	}
}

func TestPortHasOneListener(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		h := tr.host(t)
		port := h.ListenLocally().Addr().Port()
		_, err := h.Device.Listen(fmt.Sprintf(":%d", port), verbs.ListenOptions{})
		rig.Is(t, err, verbs.ErrInUse)
		_, err = h.NewEnd().QP.Connect(t.Context(), fmt.Sprintf("127.0.0.2:%d", port), verbs.ConnOptions{})
		rig.Is(t, err, verbs.ErrRefused)
	})
}
