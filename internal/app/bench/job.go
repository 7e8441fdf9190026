package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/darter-rdma/darter/job"
)

// AllToAll is the operation that runs as a job.
const AllToAll = "alltoall"

// A rank has two buffers for every other, so the usual sizes end lower.
var allToAll = operation{name: AllToAll, rateSizes: []int{8, 4 << 10, 64 << 10}}

// JobPlan is Plan for [AllToAll].
func (s Selection) JobPlan() (Plan, error) {
	if len(distinctOr(s.Ops, nil)) > 1 {
		_, err := findOperation(AllToAll)
		return Plan{}, err
	}
	names := distinctOr(s.Transports, []string{""})
	if len(names) > 1 {
		return Plan{}, fmt.Errorf("%s takes one transport, since a process joins one job; run it once for each", AllToAll)
	}
	if err := checkTransport(names[0]); len(s.Transports) > 0 && err != nil {
		return Plan{}, err
	}
	if err := s.checkNumbers(); err != nil {
		return Plan{}, err
	}
	plan := Plan{cases: s.cases(names[0], allToAll), duration: s.Duration}
	for _, c := range plan.cases {
		if err := c.checkFor(allToAll); err != nil {
			return Plan{}, err
		}
	}
	return plan, nil
}

// Transport returns the one that a plan from [Selection.JobPlan] insists on, if there is one.
func (p Plan) Transport() string { return p.cases[0].Transport }

const (
	orderVersion = 1
	maxOrder     = 1024
	// orderTag is beyond the tags of exchanges, which count from zero.
	orderTag = math.MaxUint64
)

// An order is rank 0's word to the others on the next round.
type order struct {
	Version int    `json:"version"`
	Case    Case   `json:"case"`
	Seed    uint64 `json:"seed"`
	// Exchanges is zero at the end of the run.
	Exchanges uint64 `json:"exchanges"`
}

// RunJob plays this rank's part in the cases of rank 0's plan, and only that rank's observer
// hears of them. The caller keeps the job, and must abort it after an error.
func RunJob(ctx context.Context, j *job.Job, plan Plan, observer Observer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.Context(), cancel)()
	x, err := newExchanger(ctx, j)
	if err == nil && j.Rank() == 0 {
		err = x.lead(ctx, plan, observer)
	} else if err == nil {
		err = x.follow(ctx)
	}
	if err != nil && j.Context().Err() != nil {
		return context.Cause(j.Context())
	}
	return err
}

// transports names those that rank 0's peers are on just now.
func (x *exchanger) transports() string {
	var names []string
	for _, peer := range x.peers[1:] {
		names = append(names, peer.Route().Transport)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), "+")
}

func (x *exchanger) lead(ctx context.Context, plan Plan, observer Observer) error {
	for _, c := range plan.cases {
		if err := x.checkMemory(c); err != nil {
			return err
		}
	}
	for i, c := range plan.cases {
		c.Transport = x.transports()
		observer.Starting(c, i)
		result, err := x.measure(ctx, c, plan.duration)
		if err != nil {
			return fmt.Errorf("%v: %w", c, err)
		}
		result.Transport = x.transports()
		if err := observer.Measured(result); err != nil {
			return err
		}
	}
	return x.announce(ctx, order{})
}

// measure lengthens its rounds until one lasts about the duration, since all ranks must know the
// number of exchanges beforehand. The first is the warm-up, and the lone operation too.
func (x *exchanger) measure(ctx context.Context, c Case, duration time.Duration) (Result, error) {
	const mostGrowth = 100
	for o, warm := (order{Case: c, Exchanges: 1}), false; ; warm = true {
		o.Seed = rand.Uint64()
		if err := x.announce(ctx, o); err != nil {
			return Result{}, err
		}
		t, err := x.play(ctx, o)
		if err != nil {
			return Result{}, err
		}
		if warm && t.elapsed >= duration*3/4 {
			result := summarise(c, allToAll, t)
			result.Verified = true
			return result, nil
		}
		o.Exchanges = uint64(math.Ceil(float64(o.Exchanges) * min(mostGrowth, float64(duration)/float64(t.elapsed))))
	}
}

func (x *exchanger) announce(ctx context.Context, o order) error {
	o.Version = orderVersion
	text, err := json.Marshal(o)
	for rank := 1; rank < len(x.peers) && err == nil; rank++ {
		err = x.peers[rank].Send(ctx, orderTag, text)
	}
	return err
}

func (x *exchanger) follow(ctx context.Context) error {
	for text := make([]byte, maxOrder); ; {
		m, err := x.peers[0].Recv(ctx, orderTag, text)
		if err != nil {
			return err
		}
		var o order
		if err := json.Unmarshal(text[:m.Len], &o); err != nil || o.Version != orderVersion {
			return errors.New("rank 0 runs another version of the benchmark; use the same build everywhere")
		}
		if o.Exchanges == 0 {
			return nil
		}
		if err := errors.Join(o.Case.checkFor(allToAll), x.checkMemory(o.Case)); err != nil {
			return err
		}
		if _, err := x.play(ctx, o); err != nil {
			return err
		}
	}
}
