//go:build linux

package fault

import (
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/driver"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/sys"
	"github.com/darter-rdma/darter/verbs"
)

// A lookout polls as the C library does.
type lookout struct {
	t        *testing.T
	queue    driver.Watchable
	signs    sys.Signs
	given    time.Time
	recalled atomic.Bool
	glances  int
}

func postLookout(t *testing.T, cq *verbs.CQ) *lookout {
	l := &lookout{t: t, queue: driver.BehindCQ(cq).(driver.Watchable), signs: sys.Signs{Busy: true}}
	l.queue.PostLookout(func() { l.recalled.Store(true) })
	return l
}

func (l *lookout) stirred() bool {
	if l.recalled.Load() || l.signs.Busy || l.signs.Within != 0 && time.Since(l.given) > l.signs.Within {
		return true
	}
	for _, w := range l.signs.Words {
		if w.Word.Load() != w.Value {
			return true
		}
	}
	for _, s := range l.signs.Sockets {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: s.FD, Events: s.Events}}, 0); n != 0 {
			return true
		}
	}
	return false
}

func (l *lookout) poll() (c verbs.Completion, found bool) {
	if !l.stirred() {
		return c, false
	}
	var out [1]verbs.Completion
	l.recalled.Store(false)
	n, err := l.queue.Glance(out[:], &l.signs)
	rig.Check(l.t, err)
	l.given, l.glances = time.Now(), l.glances+1
	return out[0], n == 1
}

func (l *lookout) next() verbs.Completion {
	for start := time.Now(); time.Since(start) < rig.Patience; sys.Yield() {
		if c, found := l.poll(); found {
			return c
		}
	}
	l.t.Fatal("no completion")
	panic("unreachable")
}

// A watchedEnd has a lookout for each of its two queues.
type watchedEnd struct {
	qp              *verbs.QP
	recvCQ          *verbs.CQ
	sends, receives *lookout
	peer            *rig.End
}

func watchEnd(t *testing.T, tr transport) watchedEnd {
	near, far := tr.host(t), tr.host(t)
	var queues [2]*verbs.CQ
	for i := range queues {
		cq, err := near.Device.NewCQ(verbs.CQOptions{})
		rig.Check(t, err)
		rig.CloseAtEnd(t, cq)
		queues[i] = cq
	}
	e := watchedEnd{recvCQ: queues[1], sends: postLookout(t, queues[0]), receives: postLookout(t, queues[1]), peer: far.NewEnd()}
	qp, err := near.PD.NewQP(verbs.QPOptions{SendCQ: queues[0], RecvCQ: queues[1]})
	rig.Check(t, err)
	rig.CloseAtEnd(t, qp)
	ln, connected := far.ListenLocally(), make(chan error, 1)
	go func() {
		_, err := qp.Connect(rig.Context(t), ln.Addr().String(), verbs.ConnOptions{})
		connected <- err
	}()
	e.peer.Accept(ln)
	rig.Check(t, <-connected)
	e.qp = qp
	return e
}

// settle polls both queues by turns, until neither lookout has come in for a stretch.
func (e watchedEnd) settle(t *testing.T, stretch time.Duration) {
	rig.Eventually(t, "the lookouts stay out", func() bool {
		before := e.sends.glances + e.receives.glances
		for start := time.Now(); time.Since(start) < stretch; {
			e.sends.poll()
			e.receives.poll()
		}
		return e.sends.glances+e.receives.glances == before
	})
}

func TestLookoutComesInOnlyForNews(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		const rounds = 100
		e, seenAtOnce := watchEnd(t, tr), 0
		for id := range uint64(rounds) {
			_, err := e.qp.PostRecv([]verbs.RecvRequest{{ID: id}})
			rig.Check(t, err)
			// This takes a lease, so that the background doesn't do the signs' work for them.
			_, err = e.recvCQ.Poll(nil)
			rig.Check(t, err)
			e.receives.poll()
			calm := !e.receives.stirred()
			if e.peer.Post(verbs.SendRequest{Op: verbs.OpSend, Flags: verbs.Unsignalled}); calm && e.receives.stirred() {
				seenAtOnce++
			}
			if c := e.receives.next(); c.ID != id || c.Status != verbs.StatusSuccess {
				t.Fatalf("receive %d completed as %+v", id, c)
			}
			_, err = e.qp.PostSend([]verbs.SendRequest{{ID: id, Op: verbs.OpRead}})
			if rig.Check(t, err); e.sends.next().ID != id {
				t.Fatalf("read %d didn't complete", id)
			}
		}
		if seenAtOnce < rounds/4 {
			t.Errorf("the signs showed only %d of %d messages", seenAtOnce, rounds)
		}
		e.settle(t, 50*time.Millisecond)
	})
}

func TestLookoutIsRecalledBeforeItsSignsGo(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		e := watchEnd(t, tr)
		e.settle(t, time.Millisecond)
		if rig.Check(t, e.qp.Close()); !e.sends.recalled.Load() || !e.receives.recalled.Load() {
			t.Error("a lookout still has the signs of a connection that is gone")
		}
	})
}
