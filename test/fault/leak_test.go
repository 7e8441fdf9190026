//go:build linux

package fault

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/verbs"
)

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
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		rig.Alone(t, func() {
			rig.LeaksNothing(t, func() {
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
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		rig.Alone(t, func() {
			rig.LeaksNothing(t, func() {
				for range 300 {
					rig.Check(t, converse(t, tr, rig.Patience))
				}
			})
		})
	})
}

func TestFailingHalfWayLeaksNothing(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		rig.Alone(t, func() {
			rig.Check(t, converse(t, tr, rig.Patience)) // the runtime opens its own at first need
			rig.FailAtEveryStep(t, func() error { return converse(t, tr, 200*time.Millisecond) })
		})
	})
}

func TestPeerUnmapsFreedAllocation(t *testing.T) {
	t.Parallel()
	peer := declareServer(t, overShm, "server", offerSize).Start()
	h := overShm.host(t)
	c, own := visit(t, h, peer), rig.MappedRegions(t, peer.PID())
	for range 3 {
		lent := h.Alloc(offerSize)
		c.roundTrip(verbs.OpSend, lent, c.Heap, rig.Pattern(1, offerSize))
		rig.Eventually(t, "the peer maps the allocation", func() bool { return rig.MappedRegions(t, peer.PID()) == own+1 })
		rig.Check(t, lent.Close())
		rig.Eventually(t, "the idle peer unmaps it", func() bool { return rig.MappedRegions(t, peer.PID()) == own })
	}
}

func TestChildInheritsNothing(t *testing.T) {
	rig.Each(t, providers, func(t *testing.T, tr transport) {
		role := declareServer(t, tr, "server", offerSize)
		child := rig.DeclareHeir(t)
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
