package bench

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"time"

	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/verbs"
)

// A Session is the initiator's connection to a responder. It belongs to one
// goroutine, which must close it.
type Session struct {
	control *control
	peer    netip.Addr // where data connections go
	secret  []byte
	release func(healthy bool) error // frees what the control connection ran on
}

// An Observer hears of a plan's progress, between the cases.
type Observer interface {
	// Starting announces a case, and how many of the plan came before it.
	Starting(c Case, index int)
	// Measured delivers a result. An error ends the run.
	Measured(Result) error
	// Skipped says why a transport or a case is left out. The reason may hold a peer's text.
	Skipped(what string, reason error)
}

// An unusableError means that a transport doesn't work between the two sides,
// although the session goes on.
type unusableError struct{ error }

func (e unusableError) Unwrap() error { return e.error }

// unusableAtLimit is for an error in preparing a case, which may need more than an adapter can pin.
func unusableAtLimit(err error) error {
	if errors.Is(err, verbs.ErrLimit) {
		return unusableError{err}
	}
	return err
}

func (s *Session) greet() error {
	_, err := s.control.ask(message{Kind: kindHello}, kindHello)
	if err != nil {
		s.control.close()
	}
	return err
}

// Close ends the session, and waits for the child process if there is one.
func (s *Session) Close() error {
	healthy := s.control.ctx.Err() == nil
	s.control.close()
	return s.release(healthy)
}

// Run measures the plan's cases in order, and stops at the first failure, after
// which the session can only be closed. Unless the user named the transports, one
// that doesn't work between the two sides is skipped, and likewise an operation that a device lacks,
// or a case that is too large for an adapter.
func (s *Session) Run(plan Plan, observer Observer) error {
	skipped, worked := make(map[string]bool), make(map[string]bool)
	for i, c := range plan.cases {
		if skipped[c.Transport] {
			continue
		}
		observer.Starting(c, i)
		result, err := s.measure(c, plan.duration)
		switch {
		case errors.Is(err, errNoAtomics) && !plan.namedOps:
			observer.Skipped(c.String(), err)
			continue
		case errors.As(err, new(unusableError)) && !plan.insist && !worked[c.Transport]:
			skipped[c.Transport] = true
			observer.Skipped(c.Transport, err)
			continue
		case errors.As(err, new(unusableError)) && !plan.insist && c.Transport == transport.Hardware:
			observer.Skipped(c.String(), err)
			continue
		case err != nil:
			return fmt.Errorf("%v: %w", c, err)
		}
		worked[c.Transport] = true
		if err := observer.Measured(result); err != nil {
			return err
		}
	}
	if len(worked) == 0 {
		return errors.New("no transport reaches the peer; see darter info at both ends")
	}
	return nil
}

func (s *Session) measure(c Case, duration time.Duration) (_ Result, err error) {
	op, err := findOperation(c.Op)
	if err != nil {
		return Result{}, err
	}
	runtime.GC() // of the last case's buffers now, rather than during this one
	open := message{Kind: kindOpen, Case: c}
	_, _ = cryptorand.Read(open.Nonce[:]) // it never fails
	e, err := op.open(c, initiator, open.Nonce.token(s.secret))
	if err != nil {
		return Result{}, err
	}
	defer func() {
		if err != nil && !errors.As(err, new(unusableError)) {
			s.control.fail(err) // before the peer sees its data connection break
		}
		err = errors.Join(err, e.close())
	}()
	if err := s.connect(e, open); err != nil {
		return Result{}, err
	}

	if _, err := s.play(e, c, min(duration/4, maxWarmUp)); err != nil {
		return Result{}, err
	}
	timed, err := s.play(e, c, duration)
	if err != nil {
		return Result{}, err
	}
	result := summarise(c, op, timed)
	// Repeats cover for each other in one destination; a lone operation can't.
	if _, err := s.play(e, c, 0); err != nil {
		return Result{}, err
	}
	result.Verified = true
	_, err = s.control.ask(message{Kind: kindClose}, kindClose)
	return result, err
}

const maxWarmUp = time.Second

func (s *Session) connect(e endpoint, open message) error {
	offer, err := s.control.ask(open, kindReady, kindUnusable)
	if err != nil {
		return err
	}
	if offer.Kind == kindUnusable {
		return unusableError{fmt.Errorf("the peer reports: %s", offer.Text)}
	}
	ctx, cancel := context.WithTimeout(s.control.ctx, patience)
	defer cancel()
	host := s.peer
	if open.Case.Transport == transport.Hardware {
		host = cmp.Or(offer.Host, host)
	}
	failure := e.connect(ctx, netip.AddrPortFrom(host, offer.Port))
	if failure == nil {
		return nil
	}
	if _, err := s.control.ask(message{Kind: kindClose}, kindClose); err != nil {
		return err
	}
	return unusableError{failure}
}

// play runs a round with a new filling, and has both sides verify it.
func (s *Session) play(e endpoint, c Case, duration time.Duration) (tally, error) {
	r := round{Seed: rand.Uint64(), Duration: duration}
	if err := s.control.send(message{Kind: kindRound, Round: r}); err != nil {
		return tally{}, err
	}
	t, err := s.control.play(e, c, r)
	if err != nil {
		return tally{}, err
	}
	if _, err := s.control.ask(message{Kind: kindCount, Count: t.count}, kindCount); err != nil {
		return tally{}, err
	}
	return t, e.verify(r, t.count)
}

func summarise(c Case, op operation, t tally) Result {
	result, legs := Result{Case: c}, 1.0
	if c.Mode == Latency {
		if op.pingPong {
			legs = 2
		}
		result.Latency = new(math.Round(t.times.quantile(0.5)*t.tick/legs*10) / 1e4)
		result.P99 = new(math.Round(t.times.quantile(0.99)*t.tick/legs*10) / 1e4)
	}
	rate := legs * float64(t.count) / max(t.elapsed, 1).Seconds()
	result.MessagesPerSecond = math.Round(rate*1000) / 1000
	result.BytesPerSecond = math.Round(rate * float64(c.Size))
	return result
}
