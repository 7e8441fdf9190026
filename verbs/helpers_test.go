package verbs_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

// These tests are about what the handles do for every provider. They use iWARP
// because it lacks some capabilities. Package verbstest covers the data path.

// must returns the result of a call that only a broken provider would fail.
func must[V any](value V, err error) V {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func errorOf[V any](_ V, err error) error { return err }

// keep closes object at the end of the test.
func keep[C io.Closer](t *testing.T, object C) C {
	t.Cleanup(func() {
		if err := object.Close(); err != nil {
			t.Error(err)
		}
	})
	return object
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// A fixture is a device with what every queue pair needs.
type fixture struct {
	t      *testing.T
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
}

func newFixture(t *testing.T) *fixture {
	device := keep(t, must(iwarp.Open(iwarp.Options{})))
	return &fixture{t, device, keep(t, must(device.NewPD())), keep(t, must(device.NewCQ(verbs.CQOptions{})))}
}

func (f *fixture) qp(options verbs.QPOptions) *verbs.QP {
	if options.SendCQ == nil {
		options.SendCQ = f.cq
	}
	return keep(f.t, must(f.pd.NewQP(options)))
}

func (f *fixture) listener() *verbs.Listener {
	return keep(f.t, must(f.device.Listen("127.0.0.1:0", verbs.ListenOptions{})))
}

// request returns an unanswered request, and where its sender's outcome goes.
func (f *fixture) request() (*verbs.ConnRequest, <-chan error) {
	ctx, listener, qp := patiently(f.t), f.listener(), newFixture(f.t).qp(verbs.QPOptions{})
	outcome := make(chan error, 1)
	go func() { outcome <- errorOf(qp.Connect(ctx, listener.Addr().String(), verbs.ConnOptions{})) }()
	request := must(listener.Next(ctx))
	check(listener.Close())
	return request, outcome
}

func enter(qp *verbs.QP, state verbs.State) error {
	return qp.Modify(verbs.QPAttrs{State: state}, verbs.AttrState)
}
