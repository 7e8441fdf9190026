package verbs_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

func TestCloseNamesTheHolder(t *testing.T) {
	for name, setUp := range map[string]func(*fixture) (held, holder io.Closer, holderName string){
		"domain by region": func(f *fixture) (io.Closer, io.Closer, string) {
			return f.pd, must(f.pd.Register(nil, verbs.MROptions{})), "memory region 1"
		},
		"domain by window": func(f *fixture) (io.Closer, io.Closer, string) {
			return f.pd, must(f.pd.NewMW(verbs.MWOptions{})), "memory window 1"
		},
		"domain by shared receive queue": func(f *fixture) (io.Closer, io.Closer, string) {
			return f.pd, must(f.pd.NewSRQ(verbs.SRQOptions{})), "shared receive queue 1"
		},
		"domain by queue pair": func(f *fixture) (io.Closer, io.Closer, string) {
			return f.pd, f.qp(verbs.QPOptions{}), "queue pair 1"
		},
		"send completion queue": func(f *fixture) (io.Closer, io.Closer, string) {
			return f.cq, f.qp(verbs.QPOptions{}), "queue pair 1"
		},
		"receive completion queue": func(f *fixture) (io.Closer, io.Closer, string) {
			cq := must(f.device.NewCQ(verbs.CQOptions{}))
			return cq, f.qp(verbs.QPOptions{RecvCQ: cq}), "queue pair 1"
		},
		"shared receive queue": func(f *fixture) (io.Closer, io.Closer, string) {
			srq := must(f.pd.NewSRQ(verbs.SRQOptions{}))
			return srq, f.qp(verbs.QPOptions{SRQ: srq}), "queue pair 1"
		},
		"allocation by a region in it": func(f *fixture) (io.Closer, io.Closer, string) {
			mr := must(f.pd.Alloc(4096, verbs.MROptions{}))
			return mr, must(f.pd.Register(mr.Bytes()[4000:], verbs.MROptions{})), "memory region 2"
		},
		"allocation by another device's region": func(f *fixture) (io.Closer, io.Closer, string) {
			mr := must(f.pd.Alloc(4096, verbs.MROptions{}))
			return mr, must(newFixture(f.t).pd.Register(mr.Bytes(), verbs.MROptions{})), "memory region 1"
		},
		"device by listener": func(f *fixture) (io.Closer, io.Closer, string) {
			check(errors.Join(f.cq.Close(), f.pd.Close()))
			return f.device, f.listener(), "listener 1"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("DARTER_DEBUG", "")
			held, holder, holderName := setUp(newFixture(t))
			rig.Is(t, held.Close(), verbs.ErrInUse, "first close "+holderName+" (", "DARTER_DEBUG=refs")
			for _, object := range []io.Closer{holder, holder, held, held} {
				if err := object.Close(); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestRequestHoldsTheDevice(t *testing.T) {
	f := newFixture(t)
	request, outcome := f.request()
	check(errors.Join(f.cq.Close(), f.pd.Close()))
	rig.Is(t, f.device.Close(), verbs.ErrInUse, "connection request 1")
	check(request.Reject(nil))
	if _, rejected := errors.AsType[*verbs.RejectError](<-outcome); !rejected {
		t.Error("the client wasn't rejected")
	}
	check(f.device.Close())
}

func TestRefusedCloseLeavesTheObjectUsable(t *testing.T) {
	f := newFixture(t)
	f.qp(verbs.QPOptions{})
	for _, object := range []io.Closer{f.device, f.pd, f.cq} {
		rig.Is(t, object.Close(), verbs.ErrInUse)
	}
	qp := f.qp(verbs.QPOptions{})
	must(qp.PostRecv([]verbs.RecvRequest{{ID: 7}}))
	check(qp.Close())
	completions := make([]verbs.Completion, 2)
	if n := must(f.cq.Poll(completions)); n != 1 || completions[0].ID != 7 {
		t.Errorf("got the completions %+v, want that of receive 7", completions[:n])
	}
}

func TestManyHoldersAreCounted(t *testing.T) {
	t.Setenv("DARTER_DEBUG", "")
	f := newFixture(t)
	for range 20 {
		keep(t, must(f.pd.Register(nil, verbs.MROptions{})))
	}
	rig.Is(t, f.pd.Close(), verbs.ErrInUse, "memory region 20,", "memory region 13, 12 more")
}

// nextLine returns the place of the line after its call.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func TestDebugRefs(t *testing.T) {
	t.Setenv("DARTER_DEBUG", "refs")
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	device := keep(t, must(iwarp.Open(iwarp.Options{Logger: logger})))
	pdPlace := nextLine()
	pd := keep(t, must(device.NewPD()))
	cqPlace := nextLine()
	cq := keep(t, must(device.NewCQ(verbs.CQOptions{})))
	qpPlace := nextLine()
	keep(t, must(pd.NewQP(verbs.QPOptions{SendCQ: cq})))
	mrPlace := nextLine()
	keep(t, must(pd.Alloc(1, verbs.MROptions{})))
	check(must(pd.NewMW(verbs.MWOptions{})).Close())

	rig.Is(t, cq.Close(), verbs.ErrInUse, "close completion queue 1", "queue pair 1, made at "+qpPlace)

	// The report lists every live object, in an order in which they can be closed.
	err := device.Close()
	want := strings.Join([]string{
		"close device iwarp: still in use; first close:",
		"queue pair 1, made at " + qpPlace,
		"completion queue 1, made at " + cqPlace,
		"memory region 1, made at " + mrPlace,
		"protection domain 1, made at " + pdPlace,
	}, "\n\t")
	if !errors.Is(err, verbs.ErrInUse) || err.Error() != want {
		t.Errorf("got the report\n%v\nwant\n%s", err, want)
	}
	if !strings.Contains(log.String(), "protection domain 1, made at") {
		t.Errorf("the log lacks the report: %q", &log)
	}
}

func TestUseAfterClose(t *testing.T) {
	ctx, f := patiently(t), newFixture(t)
	srq, qp, listener := must(f.pd.NewSRQ(verbs.SRQOptions{})), f.qp(verbs.QPOptions{}), f.listener()
	check(errors.Join(listener.Close(), qp.Close(), srq.Close(), f.cq.Close(), f.pd.Close(), f.device.Close()))
	room := make([]verbs.Completion, 1)
	for call, err := range map[string]error{
		"Device.NewPD":     errorOf(f.device.NewPD()),
		"Device.NewCQ":     errorOf(f.device.NewCQ(verbs.CQOptions{})),
		"Device.Listen":    errorOf(f.device.Listen("127.0.0.1:0", verbs.ListenOptions{})),
		"Device.Addresses": errorOf(f.device.Addresses(netip.Addr{})),
		"Device.NextEvent": errorOf(f.device.NextEvent(ctx)),
		"PD.Alloc":         errorOf(f.pd.Alloc(1, verbs.MROptions{})),
		"PD.Register":      errorOf(f.pd.Register(nil, verbs.MROptions{})),
		"PD.NewMW":         errorOf(f.pd.NewMW(verbs.MWOptions{})),
		"PD.NewSRQ":        errorOf(f.pd.NewSRQ(verbs.SRQOptions{})),
		"PD.NewQP":         errorOf(f.pd.NewQP(verbs.QPOptions{SendCQ: f.cq})),
		"CQ.Poll":          errorOf(f.cq.Poll(room)),
		"CQ.Wait":          errorOf(f.cq.Wait(ctx, room)),
		"CQ.Arm":           f.cq.Arm(verbs.ArmNext),
		"CQ.Resize":        f.cq.Resize(1),
		"SRQ.PostRecv":     errorOf(srq.PostRecv(make([]verbs.RecvRequest, 1))),
		"SRQ.SetLimit":     srq.SetLimit(1),
		"SRQ.Resize":       srq.Resize(1),
		"QP.PostSend":      errorOf(qp.PostSend(make([]verbs.SendRequest, 1))),
		"QP.PostRecv":      errorOf(qp.PostRecv(make([]verbs.RecvRequest, 1))),
		"QP.Modify":        enter(qp, verbs.StateReset),
		"QP.Connect":       errorOf(qp.Connect(ctx, listener.Addr().String(), verbs.ConnOptions{})),
		"QP.Disconnect":    qp.Disconnect(ctx),
		"Listener.Next":    errorOf(listener.Next(ctx)),
	} {
		if !errors.Is(err, verbs.ErrClosed) {
			t.Errorf("%s: got the error %v, want %q", call, err, verbs.ErrClosed)
		}
	}
}

// Of a Close and a creation that needs the closing object, exactly one succeeds.
func TestCloseRacesCreation(t *testing.T) {
	f := newFixture(t)
	for range 300 {
		pd := must(f.device.NewPD())
		var mr *verbs.MR
		var closeErr, registerErr error
		var both sync.WaitGroup
		both.Go(func() { closeErr = pd.Close() })
		both.Go(func() { mr, registerErr = pd.Register(nil, verbs.MROptions{}) })
		both.Wait()
		if registerErr != nil {
			rig.Is(t, registerErr, verbs.ErrClosed)
			check(closeErr)
			continue
		}
		rig.Is(t, closeErr, verbs.ErrInUse)
		check(errors.Join(mr.Close(), pd.Close()))
	}
}

func TestObjectLimit(t *testing.T) {
	f := newFixture(t)
	var last *verbs.PD
	for range f.device.Limits().Domains - 1 {
		last = keep(t, must(f.device.NewPD()))
	}
	rig.Is(t, errorOf(f.device.NewPD()), verbs.ErrLimit, "close some first")
	check(last.Close())
	keep(t, must(f.device.NewPD()))
}
