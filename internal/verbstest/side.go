package verbstest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/darter-rdma/darter/verbs"
)

const (
	// caseTimeout ends every wait of a case that is stuck.
	caseTimeout = 60 * time.Second
	// hangTimeout is how much longer a call that ignores its context is given.
	hangTimeout = 10 * time.Second
	// aWhile is how long a side watches for something that mustn't happen, or
	// leaves the other to fall asleep. No case fails because it was too short.
	aWhile = 10 * time.Millisecond
)

// A side is one party to a case. Its methods fail the case by panicking, and
// whatever they create is closed when both sides have finished.
type side struct {
	ctx       context.Context // ends at the timeout, or when either side fails
	cancel    context.CancelCauseFunc
	config    Config
	initiates bool
	step      string // what a loop is at, for the report of a failure

	device *verbs.Device
	caps   verbs.Capabilities
	limits verbs.Limits
	pd     *verbs.PD

	link       *link
	inbox      chan json.RawMessage
	listener   *verbs.Listener
	events     []verbs.Event // taken from the device, but not yet asked for
	qps        []*verbs.QP
	cleanups   []func()
	goroutines sync.WaitGroup
}

// perform plays one side of a case, and returns the failures of both. After an
// error the link is of no more use.
func perform(config Config, l *link, initiates bool, script func(*side)) (failures, err error) {
	s := &side{config: config, link: l, initiates: initiates}
	failures, err = s.phase(func() {
		if script != nil {
			s.open()
			script(s)
			s.step = ""
		}
	})
	if err != nil {
		return failures, err
	}
	closing, err := s.phase(s.close)
	return cmp.Or(failures, closing), err
}

// phase runs f, and waits until the other side has run its counterpart.
func (s *side) phase(f func()) (failures, err error) {
	ctx, stop := context.WithTimeout(context.Background(), caseTimeout)
	defer stop()
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	s.inbox = make(chan json.RawMessage, linkDepth)
	done := make(chan string, 1)
	go func() {
		failure := s.describe(attempt(f))
		s.cancel(nil)
		s.goroutines.Wait()
		done <- failure
	}()

	hung := time.After(caseTimeout + hangTimeout)
	for ours, theirs := done, s.link.in; ours != nil || theirs != nil; {
		var failure string
		select {
		case failure = <-ours:
			ours = nil
			s.link.send(message{Done: true, Failure: failure})
		case m, open := <-theirs:
			if open && !m.Done {
				s.inbox <- m.Value
				continue
			}
			if !open {
				err = errors.New("the other side is gone")
			}
			if failure, theirs = m.Failure, nil; failure != "" || !open {
				s.cancel(errors.New("the other side failed"))
			}
			close(s.inbox)
		case <-hung:
			stacks := make([]byte, 1<<20)
			return failures, fmt.Errorf("the case hangs:\n%s", stacks[:runtime.Stack(stacks, true)])
		}
		if failure != "" {
			failures = errors.Join(failures, errors.New(failure))
		}
	}
	return failures, err
}

func (s *side) describe(f *failure) string {
	if f == nil {
		return ""
	}
	who := "target"
	if s.initiates {
		who = "initiator"
	}
	if s.step != "" {
		who += " (" + s.step + ")"
	}
	return fmt.Sprintf("%s: %s\n\tat %s", who, f.text, f.place)
}

func (s *side) open() {
	s.device = keep(s, get(s.config.Open()))
	s.caps, s.limits = s.device.Capabilities(), s.device.Limits()
	s.pd = keep(s, get(s.device.NewPD()))
}

func (s *side) close() {
	var first *failure
	for _, qp := range s.qps {
		first = cmp.Or(first, attempt(func() { must(qp.Close()) }))
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		first = cmp.Or(first, attempt(cleanup))
	}
	first.raise()
}

// keep has object closed at the end of the case.
func keep[C io.Closer](s *side, object C) C {
	s.cleanups = append(s.cleanups, func() { must(object.Close()) })
	return object
}

func (s *side) stepf(format string, args ...any) { s.step = fmt.Sprintf(format, args...) }

// anyPort returns the address at which a listener gets a free port.
func (s *side) anyPort() string { return net.JoinHostPort(cmp.Or(s.config.Host, "127.0.0.1"), "0") }

// tell sends a value to the other side, without waiting.
func tell[V any](s *side, value V) {
	s.touchConnections()
	s.link.send(message{Value: get(json.Marshal(value))})
}

// hear waits for the other side's next value.
func hear[V any](s *side) (value V) {
	select {
	case encoded, open := <-s.inbox:
		require(open, "the other side ended early")
		must(json.Unmarshal(encoded, &value))
	case <-s.ctx.Done():
		failf("waiting for the other side: %v", context.Cause(s.ctx))
	}
	s.touchConnections()
	return value
}

// swap trades a value for the other side's.
func swap[V any](s *side, value V) V {
	tell(s, value)
	return hear[V](s)
}

// meet returns once the other side has reached its own meet.
func (s *side) meet() { swap(s, "meet") }

// touchConnections takes and releases the lock of every connection. This way the race detector
// sees an order between the side and its device's goroutines, even if the side has received nothing.
func (s *side) touchConnections() {
	for _, qp := range s.qps {
		qp.Query()
	}
}

// spawn runs f beside the caller. The result waits for it, and passes on its
// failure.
func (s *side) spawn(f func()) (join func()) {
	done := make(chan *failure, 1)
	s.goroutines.Go(func() { done <- attempt(f) })
	return func() { (<-done).raise() }
}

// parallel runs f(0) to f(n-1) at once.
func (s *side) parallel(n int, f func(i int)) {
	done := make(chan *failure, n)
	for i := range n {
		s.goroutines.Go(func() { done <- attempt(func() { f(i) }) })
	}
	for range n {
		(<-done).raise()
	}
}

// until waits for a condition that nothing announces.
func (s *side) until(what string, holds func() bool) {
	for tries := 0; !holds(); tries++ {
		if s.ctx.Err() != nil {
			failf("waiting for %s: %v", what, context.Cause(s.ctx))
		}
		if tries < 200 {
			runtime.Gosched()
		} else {
			time.Sleep(50 * time.Microsecond)
		}
	}
}

// briefly returns a context that ends after aWhile.
func (s *side) briefly() context.Context {
	ctx, cancel := context.WithTimeout(s.ctx, aWhile)
	s.cleanups = append(s.cleanups, cancel)
	return ctx
}

// event waits for an event of the same kind and subject as want.
func (s *side) event(want verbs.Event) verbs.Event {
	for {
		for i, e := range s.events {
			if e.Kind == want.Kind && e.QP == want.QP && e.SRQ == want.SRQ {
				s.events = slices.Delete(s.events, i, i+1)
				return e
			}
		}
		e, err := s.device.NextEvent(s.ctx)
		require(err == nil, "waiting for the event %q: %v; others so far: %v", want.Kind, err, s.events)
		s.events = append(s.events, e)
	}
}

// noEvent checks that every event so far has been asked for.
func (s *side) noEvent() {
	if e, err := s.device.NextEvent(s.briefly()); err == nil {
		s.events = append(s.events, e)
	}
	require(len(s.events) == 0, "unexpected events: %v", s.events)
}
