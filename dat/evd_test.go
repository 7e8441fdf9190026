package dat_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestSoftwareEventsAndResizing(t *testing.T) {
	s := newSide(t, onShm)
	wantCode(t, s.recvs.Post(1), dat.ErrInvalidHandle, dat.SubHandle1)
	evd := s.newEVD(0, 2)
	rig.Check(t, evd.Post(0), evd.Post(1))
	wantCode(t, evd.Post(2), dat.ErrQueueFull, dat.NoSubtype)
	wantCode(t, evd.Dequeue(nil), dat.ErrInvalidParameter, dat.SubArg2)
	wantCode(t, evd.Resize(1), dat.ErrInvalidState, dat.SubEVDInUse)
	wantCode(t, evd.Resize(0), dat.ErrInvalidParameter, dat.SubArg2)
	rig.Check(t, evd.Resize(1000))
	for i := uint64(2); i < 1000; i++ {
		rig.Check(t, evd.Post(i))
	}
	for i := range uint64(1000) {
		if event := dequeue(t, evd); event.Kind != dat.EventSoftware || event.Cookie != i {
			t.Fatalf("event %d is %+v", i, event)
		}
	}
	s.wantEmpty(evd)
	if counters := must(evd.Counters())(t); counters["dequeue_found"] != 1000 || counters["dequeue"] != 1001 {
		t.Errorf("the counters are %v", counters)
	}
}

// The threshold counts the events of all streams together.
func TestThreshold(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		p := newPair(t, w)
		b, evd := p.b, p.b.newEVD(0, 3)
		p.bEP = b.newEP(func(o *dat.EPOptions) { o.RecvEVD = evd })
		p.connect().message(1, 0, 0)
		rig.Eventually(t, "one event is too few", func() bool {
			more, err := evd.Wait(briefly(t), 3, new(dat.Event))
			wantCode(t, err, dat.ErrTimeoutExpired, dat.NoSubtype)
			return more == 1
		})
		_, err := evd.Wait(b.ctx, 4, new(dat.Event))
		wantCode(t, err, dat.ErrInvalidParameter, dat.SubArg3)

		result := b.startWaiting(evd, 3)
		err = evd.Dequeue(new(dat.Event))
		wantCode(t, err, dat.ErrInvalidState, dat.SubEVDWaiter)
		_, err = evd.Wait(b.ctx, 1, new(dat.Event))
		wantCode(t, err, dat.ErrInvalidState, dat.SubEVDWaiter)
		rig.Check(t, evd.Post(2))
		p.message(3, 0, 0)
		if r := <-result; r.err != nil || r.event.Cookie != 1 || r.more != 2 {
			t.Errorf("the wait ended with %+v", r)
		}
	})
}

func TestWhatEndsAWait(t *testing.T) {
	rig.Each(t, []dat.Streams{dat.StreamSoftware, 0}, func(t *testing.T, streams dat.Streams) {
		s := newSide(t, onShm)
		evd := s.newEVD(streams, 0)
		cancelled, cancel := context.WithCancel(context.Background())
		cancel()
		_, err := evd.Wait(cancelled, 1, new(dat.Event))
		wantCode(t, err, dat.ErrInterrupted, dat.SubInterrupted)
		rig.Is(t, err, context.Canceled)

		result := s.startWaiting(evd, 1)
		rig.Check(t, evd.SetWaitable(false), evd.SetWaitable(true))
		wantCode(t, (<-result).err, dat.ErrInvalidState, dat.SubEVDUnwaitable)
		rig.Check(t, evd.SetWaitable(false), evd.Post(1))
		_, err = evd.Wait(s.ctx, 1, new(dat.Event))
		wantCode(t, err, dat.ErrInvalidState, dat.SubEVDUnwaitable)
		dequeue(t, evd)
		rig.Check(t, evd.SetWaitable(true))

		result = s.startWaiting(evd, 1)
		rig.Check(t, evd.Close())
		wantCode(t, (<-result).err, dat.ErrAbort, dat.NoSubtype)
		result = s.startWaiting(s.newEVD(streams, 0), 1)
		rig.Check(t, s.ia.Abort())
		wantCode(t, (<-result).err, dat.ErrAbort, dat.NoSubtype)
	})
}

func TestEventsThatNotifyNobody(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		for _, c := range []struct {
			option, quietRecv, loudSend dat.Flags
			subtype                     dat.Subtype
		}{
			{dat.Solicited, 0, dat.Solicited, dat.SubEVDConfigSolicited},
			{dat.Unsignalled, dat.Unsignalled, 0, dat.SubEVDConfigNotify},
		} {
			p := newPair(t, w, func(o *dat.EPOptions) { o.RecvFlags = c.option }).connect()
			b := p.b
			_, err := b.recvs.Wait(b.ctx, 2, new(dat.Event))
			wantCode(t, err, dat.ErrInvalidState, c.subtype)
			result := b.startWaiting(b.recvs, 1)
			p.message(1, c.quietRecv, 0)
			rig.Eventually(t, "the message has come", func() bool { return must(p.bEP.Query())(t).Recvs == 0 })
			select {
			case r := <-result:
				t.Fatalf("a quiet event ended the wait with %+v", r)
			case <-briefly(t).Done():
			}
			p.message(2, 0, c.loudSend)
			if r := <-result; r.err != nil || r.event.Cookie != 1 || r.more != 1 {
				t.Errorf("the wait ended with %+v", r)
			}
		}
	})
}

func TestOverflowLosesNothing(t *testing.T) {
	s := newSide(t, onShm)
	evd := s.newEVD(0, 2)
	ep := s.newEP(func(o *dat.EPOptions) { o.RecvEVD = evd })
	for i := range uint64(50) {
		rig.Check(t, ep.PostRecv(i, 0))
	}
	rig.Check(t, ep.Close())
	if detail := s.next(s.ia.AsyncEVD(), dat.EventOverflow).Detail; detail.EVD != evd || detail.Err != nil {
		t.Errorf("the overflow has %+v", detail)
	}
	s.wantEmpty(s.ia.AsyncEVD())
	for i := range uint64(50) {
		s.done(evd, i, dat.OpRecv, dat.StatusFlushed)
	}
}

func TestCNOHearsOfEachEvent(t *testing.T) {
	rig.Each(t, transports, func(t *testing.T, w way) {
		p := newPair(t, w)
		b, cno := p.b, must(p.b.ia.NewCNO())(t)
		short := must(b.ia.NewEVD(dat.EVDOptions{Length: 2, CNO: cno}))(t)
		p.bEP = b.newEP(func(o *dat.EPOptions) { o.RecvEVD = short })
		rig.Check(t, b.conns.SetCNO(cno))
		p.connect()
		hear := func(want *dat.EVD) dat.Event {
			t.Helper()
			if must(cno.Wait(b.ctx))(t) != want {
				t.Fatal("the notice names the wrong dispatcher")
			}
			return dequeue(t, want)
		}
		// More than the dispatcher holds, with one dequeue for each notice.
		for i := range uint64(40) {
			p.message(i, 0, dat.Suppress)
		}
		for i := range uint64(40) {
			if event := hear(short); event.Cookie != i {
				t.Fatalf("event %d is %+v", i, event)
			}
		}
		rig.Check(t, short.Post(1), short.Post(2))
		hear(short)
		dequeue(t, short)
		_, err := cno.Wait(briefly(t))
		wantCode(t, err, dat.ErrTimeoutExpired, dat.NoSubtype)

		// A waiter has precedence, and leaves the dispatcher watched.
		result := b.startWaiting(short, 1)
		p.message(1, 0, 0)
		rig.Check(t, (<-result).err)
		p.message(2, 0, 0)
		hear(short)
		rig.Check(t, p.aEP.Disconnect())
		hear(b.conns)
		wantCode(t, cno.Close(), dat.ErrInvalidState, dat.SubCNOInUse)
	})
}

func TestDisabledDispatcherAndAgent(t *testing.T) {
	s := newSide(t, onShm)
	cno := must(s.ia.NewCNO())(t)
	evd := must(s.ia.NewEVD(dat.EVDOptions{CNO: cno}))(t)
	called := make(chan *dat.EVD, 2)
	rig.Check(t, cno.SetAgent(func(evd *dat.EVD) { called <- evd }), evd.SetEnabled(false), evd.Post(1))
	_, err := cno.Take()
	wantCode(t, err, dat.ErrQueueEmpty, dat.NoSubtype)
	if !must(cno.Query())(t).HasAgent || must(evd.Query())(t).Enabled {
		t.Fatal("a disabled dispatcher called the agent")
	}
	rig.Check(t, evd.SetEnabled(true))
	<-cno.Notified()
	if <-called != evd || must(cno.Query())(t).HasAgent || must(cno.Take())(t) != evd {
		t.Error("the agent isn't called once, with the notice left in place")
	}

	ended := make(chan error)
	rig.Check(t, evd.Close())
	go func() {
		_, err := cno.Wait(s.ctx)
		ended <- err
	}()
	<-briefly(t).Done()
	rig.Check(t, s.ia.Abort())
	if code := dat.Code(dat.Return(<-ended) & 0x3fff0000); code != dat.ErrAbort && code != dat.ErrInvalidHandle {
		t.Errorf("closing ended the wait with %v", code)
	}
}

func TestCNOHearsOfWhatAWaiterLeaves(t *testing.T) {
	p := newPair(t, onShm).connect()
	b, cno := p.b, must(p.b.ia.NewCNO())(t)
	evd := must(b.ia.NewEVD(dat.EVDOptions{CNO: cno}))(t)
	result := b.startWaiting(evd, 2)
	rig.Check(t, evd.Post(1), evd.SetWaitable(false))
	rig.Is(t, (<-result).err, dat.ErrInvalidState)
	must(cno.Take())(t)

	// A message may come just as a wait gives up.
	rig.Check(t, b.recvs.SetCNO(cno))
	expired, cancel := context.WithTimeout(context.Background(), 0)
	defer cancel()
	for range 100 {
		sent := make(chan error)
		rig.Check(t, p.bEP.PostRecv(1, 0))
		go func() { sent <- p.aEP.PostSend(1, dat.Suppress) }()
		for ; ; runtime.Gosched() {
			more, err := b.recvs.Wait(expired, 1, new(dat.Event))
			if rig.Check(t, b.ctx.Err()); err == nil {
				break
			} else if more > 0 {
				t.Fatalf("the wait left an event, and says %v", err)
			}
		}
		rig.Check(t, <-sent)
	}
}

func TestQuietEventsThatFillADispatcherNotify(t *testing.T) {
	p := newPair(t, onShm)
	cno := must(p.b.ia.NewCNO())(t)
	short := must(p.b.ia.NewEVD(dat.EVDOptions{Length: 2, CNO: cno}))(t)
	p.bEP = p.b.newEP(func(o *dat.EPOptions) { o.RecvEVD, o.RecvFlags = short, dat.Solicited })
	p.connect().message(1, 0, 0)
	p.message(2, 0, 0)
	p.message(3, 0, dat.Solicited)
	if must(cno.Wait(p.b.ctx))(t) != short {
		t.Error("the notice names the wrong dispatcher")
	}
}

func TestBacklogOfOneEndpointBreaksNoOther(t *testing.T) {
	const backlog = 400
	p := newPair(t, onShm, func(o *dat.EPOptions) { o.RequestDepth = backlog })
	a, b, evd := p.a, p.b, p.b.newEVD(dat.StreamTransfer, 8)
	crowded := func(o *dat.EPOptions) { o.RecvEVD, o.RecvDepth = evd, backlog }
	p.bEP = b.newEP(crowded)
	for i := range uint64(backlog) {
		rig.Check(t, p.bEP.PostRecv(i, 0))
	}
	p.connect()
	for range backlog {
		rig.Check(t, p.aEP.PostSend(0, 0))
	}
	for range backlog {
		a.done(a.requests, 0, dat.OpSend, dat.StatusSuccess)
	}
	next := &pair{a, b, a.newEP(), b.newEP(crowded)}
	rig.Check(t, next.bEP.PostRecv(0, 0))
	rig.Check(t, next.connect().aEP.PostSend(0, 0))
	// Events keep their order within an endpoint only.
	received := map[*dat.EP]uint64{}
	for range backlog + 1 {
		event := b.next(evd, dat.EventTransfer)
		if event.Cookie != received[event.EP] || event.Op != dat.OpRecv || event.Status != dat.StatusSuccess {
			t.Fatalf("the event is %+v, want its endpoint's receive %d", event, received[event.EP])
		}
		received[event.EP]++
	}
	if received[p.bEP] != backlog || received[next.bEP] != 1 {
		t.Errorf("the endpoints received %d and %d messages, want %d and 1", received[p.bEP], received[next.bEP], backlog)
	}
}
