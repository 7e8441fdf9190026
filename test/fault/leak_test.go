//go:build linux

package fault

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

// A census counts what a process holds.
type census struct{ descriptors, mappings, goroutines int }

func takeCensus(t *testing.T) census {
	return census{
		descriptors: len(descriptors(t, os.Getpid())),
		mappings:    strings.Count(procFile(t, os.Getpid(), "maps"), "memfd:"),
		goroutines:  runtime.NumGoroutine(),
	}
}

// leaksNothing runs work, and checks that the process then holds no more than before.
func leaksNothing(t *testing.T, work func()) {
	t.Helper()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would close what was forgotten
	before := takeCensus(t)
	work()
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		after := takeCensus(t)
		if after.descriptors <= before.descriptors && after.mappings <= before.mappings && after.goroutines <= before.goroutines {
			return
		}
		if time.Since(start) > rig.Patience {
			t.Fatalf("the process held %+v, and now holds %+v: %q", before, after, descriptors(t, os.Getpid()))
		}
	}
}

// A session makes objects until one fails, and closes those that it made.
type session struct {
	made []io.Closer
	err  error
}

func add[T io.Closer](s *session, create func() (T, error)) (object T) {
	if s.err == nil {
		if object, s.err = create(); s.err == nil {
			s.made = append(s.made, object)
		}
	}
	return object
}

// close returns the error that ended the session.
func (s *session) close(t *testing.T) error {
	for _, object := range slices.Backward(s.made) {
		rig.Check(t, object.Close())
	}
	return s.err
}

type station struct {
	device *verbs.Device
	mr     *verbs.MR
	cq     *verbs.CQ
	qp     *verbs.QP
}

func (s *session) open(tr transport) (st station) {
	st.device = add(s, tr.open)
	pd := add(s, st.device.NewPD)
	st.mr = add(s, func() (*verbs.MR, error) { return pd.Alloc(4096, verbs.MROptions{Access: rig.AllAccess}) })
	st.cq = add(s, func() (*verbs.CQ, error) { return st.device.NewCQ(verbs.CQOptions{Depth: 2}) })
	st.qp = add(s, func() (*verbs.QP, error) { return pd.NewQP(verbs.QPOptions{SendCQ: st.cq, SendDepth: 1, RecvDepth: 1}) })
	return st
}

// converse opens two devices, connects them, reads from one, and closes everything.
func converse(t *testing.T, tr transport, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	var s session
	client, server := s.open(tr), s.open(tr)
	ln := add(&s, func() (*verbs.Listener, error) { return server.device.Listen(loopback, verbs.ListenOptions{}) })
	if s.err != nil {
		return s.close(t)
	}
	accepted := make(chan error)
	go func() {
		request, err := ln.Next(ctx)
		if err == nil {
			err = request.Accept(context.WithoutCancel(ctx), server.qp, verbs.ConnOptions{})
		}
		accepted <- err
	}()
	_, err := client.qp.Connect(ctx, ln.Addr().String(), verbs.ConnOptions{})
	if err != nil {
		cancel()
	}
	if s.err = errors.Join(err, <-accepted); s.err == nil {
		_, err = client.qp.PostSend([]verbs.SendRequest{rig.Request(verbs.OpRead, client.mr, 4096, server.mr.Remote(0))})
		rig.Check(t, err)
		_, err = client.cq.Wait(ctx, make([]verbs.Completion, 1))
		s.err = errors.Join(err, client.qp.Err())
	}
	return s.close(t)
}

func TestOpeningLeaksNothing(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		alone(t, func() {
			leaksNothing(t, func() {
				for range 10_000 {
					var s session
					s.open(tr)
					rig.Check(t, s.close(t))
				}
			})
		})
	})
}

func TestConnectingLeaksNothing(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		alone(t, func() {
			leaksNothing(t, func() {
				for range 300 {
					rig.Check(t, converse(t, tr, rig.Patience))
				}
			})
		})
	})
}

// With one more descriptor allowed each time, every step that needs one fails in turn.
func TestFailingHalfWayLeaksNothing(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		alone(t, func() {
			rig.Check(t, converse(t, tr, rig.Patience)) // the runtime opens its own at first need
			var usual syscall.Rlimit
			rig.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
			var failures []error
			for limit, done := usual, false; !done; limit.Cur++ {
				if len(failures) == 0 {
					limit.Cur = 0
				}
				leaksNothing(t, func() {
					rig.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
					err := converse(t, tr, 200*time.Millisecond)
					rig.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual))
					if done = err == nil; !done {
						failures = append(failures, err)
					}
				})
				if len(failures) > 100 {
					t.Fatalf("it never succeeds: %v", failures[100])
				}
			}
			rig.Is(t, failures[0], syscall.EMFILE)
			for _, err := range failures {
				if errors.Is(err, syscall.EMFILE) && !strings.Contains(err.Error(), "ulimit -n") {
					t.Errorf("the error doesn't name the cure: %v", err)
				}
			}
		})
	})
}

func TestPeerUnmapsFreedAllocation(t *testing.T) {
	t.Parallel()
	peer := declareServer(t, overShm, "server", offerSize).Start()
	h := overShm.host(t)
	c, own := visit(t, h, peer), mappedRegions(t, peer.PID())
	for range 3 {
		lent := h.Alloc(offerSize)
		c.roundTrip(verbs.OpSend, lent, c.Heap, rig.Pattern(1, offerSize))
		rig.Eventually(t, "the peer maps the allocation", func() bool { return mappedRegions(t, peer.PID()) == own+1 })
		rig.Check(t, lent.Close())
		rig.Eventually(t, "the idle peer unmaps it", func() bool { return mappedRegions(t, peer.PID()) == own })
	}
}

func TestChildInheritsNothing(t *testing.T) {
	each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		child := rig.Declare(t, "child", func(*rig.Pipe) {
			held := strings.Join(descriptors(t, os.Getpid()), " ")
			// Go's own poller is one.
			if strings.Contains(held, "socket:") || strings.Contains(held, "memfd:") || strings.Count(held, "eventpoll") > 1 {
				t.Errorf("the child holds %s", held)
			}
		})
		h := tr.host(t)
		c, local := visit(t, h, role.Start()), h.Alloc(offerSize)
		h.ListenLocally()
		c.exercise()

		payload := rig.Pattern(1, offerSize)
		copy(local.Bytes(), payload)
		const writes = 100
		for range writes {
			c.Post(rig.Request(verbs.OpWrite, local, offerSize, c.Heap))
		}
		child.Start().Wait()
		for range writes {
			c.Succeed()
		}
		c.exercise()
	})
}
