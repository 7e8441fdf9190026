package job

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/internal/wire/roster"
)

const (
	// headStart is how long an address has to answer, before the next is tried beside it.
	headStart = 250 * time.Millisecond
	// spacing is about what a call costs the rank that answers. All may want rank 0 at once, and
	// so they spread their tries over this much for each rank.
	spacing                  = 500 * time.Microsecond
	firstPause, longestPause = 10 * time.Millisecond, 250 * time.Millisecond
)

var errNoAddress = errors.New("it is on another host or in another network namespace, and has no address but loopback " +
	"and the bridges of containers; give it one, or name a network in DARTER_JOB_NETWORK")

// An answer is a line whose other end has said who it is.
type answer struct {
	line
	job uint64
	err error
}

// reach opens a line to a rank, and tries until ctx ends. The rank may not listen yet. If it
// has died, the tree says so soon, and knows best which rank was first. An error of a final
// kind ends the tries, as does one that no further try can cure.
func (j *Job) reach(ctx context.Context, to destination, final ...error) (answer, error) {
	final = append(final, darter.ErrAuth, darter.ErrVersion)
	if len(to.addresses) == 0 {
		return answer{}, errNoAddress
	}
	var last error
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		a := j.race(ctx, to)
		if a.err == nil || slices.ContainsFunc(final, func(kind error) bool { return errors.Is(a.err, kind) }) {
			return a, a.err
		}
		if last == nil || ctx.Err() == nil {
			last = a.err
			j.options.Node.Logger.Debug("rank not reached yet", "rank", to.rank, "error", last)
		}
		select {
		case <-time.After(pause + rand.N(2*spacing*time.Duration(j.size))):
		case <-ctx.Done():
			cause := context.Cause(ctx)
			if errors.Is(cause, darter.ErrTimeout) {
				cause = fmt.Errorf("%w; the last try at %q gave: %s", cause, to.addresses, printable.Line(last.Error()))
			}
			return answer{}, cause
		}
	}
}

// race tries each address once, and keeps the first at which the right rank answers.
func (j *Job) race(ctx context.Context, to destination) (best answer) {
	ctx, cancel := j.exchange(ctx)
	defer cancel()
	answers := make(chan answer)
	var errs []error
	for started, ended := 0, 0; ; {
		var next <-chan time.Time
		if started < len(to.addresses) && ctx.Err() == nil || started == 0 {
			go func(address string) { answers <- j.knock(ctx, address, to.rank) }(to.addresses[started])
			started, next = started+1, time.After(headStart)
		} else if ended == started {
			break
		}
		select {
		case <-next:
		case a := <-answers:
			switch ended++; {
			case a.err != nil:
				errs = append(errs, a.err)
			case best.conn != nil:
				a.close()
			default:
				best = a
				cancel()
			}
		}
	}
	if best.conn == nil {
		best.err = errors.Join(errs...)
	}
	return best
}

// knock checks who answers, since one address may be another host's too.
func (j *Job) knock(ctx context.Context, address string, rank int) answer {
	conn, err := j.node.DialStream(ctx, controlScheme+address)
	if err != nil {
		return answer{err: err}
	}
	l := line{conn, j.size}
	hello, err := l.receive(ctx, roster.Hello)
	switch {
	case err != nil:
	case j.id != 0 && hello.Number != j.id:
		err = errors.New("another job answers")
	case hello.Rank != rank:
		err = fmt.Errorf("rank %d answers", hello.Rank)
	default:
		return answer{line: l, job: hello.Number}
	}
	l.close()
	return answer{err: fmt.Errorf("at %s: %w", address, err)}
}
