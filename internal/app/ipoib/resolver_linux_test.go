package ipoib

import (
	"errors"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/darter-rdma/darter/internal/app/ipoib/neighbour"
	"github.com/darter-rdma/darter/internal/app/ipoib/tun"
	wire "github.com/darter-rdma/darter/internal/wire/ipoib"
)

func hostAt(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}) }

// idleWorker returns one that doesn't run, and whose resolver has the address of host 0.
func idleWorker() *worker {
	r := newResolver(&fabric{broadcast: newLink(nil, 1020, nil)}, new(tun.Interface), nil)
	w := &worker{resolver: r, notices: make(chan notice, mailbox)}
	r.workers = []*worker{w}
	r.table.SetAddresses([]netip.Prefix{netip.PrefixFrom(hostAt(0), 16)}, time.Now())
	r.publish()
	return w
}

func TestSlowLinks(t *testing.T) {
	const good, slow = 1000, 2 * time.Second
	synctest.Test(t, func(t *testing.T) {
		r := idleWorker().resolver
		var tries atomic.Int32
		r.binder.linkTo = func(p *neighbour.Peer) (*link, error) {
			if p.LID == good {
				return newLink(nil, 1020, nil), nil
			}
			tries.Add(1)
			time.Sleep(slow)
			return nil, errors.New("no route")
		}
		go func() { _ = r.run(t.Context()) }()
		ask := func(n int, wantTries int32) {
			t.Helper()
			r.arrivals <- arrival{wire.Message{Kind: wire.Question, Sender: hostAt(n), Target: hostAt(0), From: wire.LinkAddr{QPN: 2}}, uint16(n), 0}
			if synctest.Wait(); tries.Load() != wantTries {
				t.Errorf("%d tries after a question of host %d, want %d", tries.Load(), n, wantTries)
			}
		}
		ask(1, 1)
		ask(1, 1)
		if ask(good, 1); r.view.Load().links[hostAt(good)] == nil {
			t.Error("one neighbour waits for another")
		}
		time.Sleep(slow + shunned/2)
		ask(1, 1)
		time.Sleep(shunned)
		for n := range 2 * maxBinding {
			ask(1+n, int32(1+min(1+n, maxBinding)))
		}
		time.Sleep(3 * slow)
		if n := tries.Load(); n != 1+2*maxBinding {
			t.Errorf("%d tries in the end", n)
		}
	})
}

func TestScanLeavesRoom(t *testing.T) {
	const scanned = 2 * mailbox
	w := idleWorker()
	for n := range scanned {
		w.detain(hostAt(1+n), hostAt(1+n), nil)
	}
	if dropped := w.counters[DroppedUnresolved].Load(); len(w.parties) != maxParties || dropped != scanned-maxParties {
		t.Errorf("%d destinations wait, and %d were dropped", len(w.parties), dropped)
	}
	for range scanned {
		w.resolver.Send(wire.Message{Kind: wire.Question, Sender: hostAt(0), Target: hostAt(1)})
	}
	questions := len(w.notices)
	for range scanned {
		w.resolver.Send(wire.Message{Kind: wire.Answer, Sender: hostAt(0), Target: hostAt(1)})
	}
	const announcements = 1
	if dropped := w.counters[DroppedRefused].Load(); len(w.notices)-questions != forAnswers || dropped != announcements+2*scanned-mailbox {
		t.Errorf("%d answers found room, and %d messages were dropped", len(w.notices)-questions, dropped)
	}
}
