package bench

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/darter-rdma/darter/internal/app/transport"
)

// A Selection is what the user asked for. An empty list or mode means the usual
// ones, and so do zero blocks.
type Selection struct {
	// Transports and Ops are names.
	Transports, Ops []string
	// Mode is the only mode to run.
	Mode Mode
	// Sizes is the payloads, in bytes.
	Sizes []int
	// Blocks is as in [Case], and so is Window, which applies to [Rate] only.
	Blocks, Window int
	// Memory is as in [Case].
	Memory Memory
	// Duration is the length of each timed run.
	Duration time.Duration
}

// A Plan is a valid list of cases. Its zero value is empty.
type Plan struct {
	cases    []Case
	duration time.Duration
	insist   bool // the user named the transports, so none may be skipped
	namedOps bool // likewise the operations
}

// Len returns the number of cases.
func (p Plan) Len() int { return len(p.cases) }

var usualSizes = map[Mode][]int{Latency: {8}, Rate: {8, 4 << 10, 1 << 20}}

// Plan expands the selection, or says what is wrong with it.
func (s Selection) Plan() (Plan, error) {
	if err := s.checkNumbers(); err != nil {
		return Plan{}, err
	}
	var unsuited error
	plan := Plan{duration: s.Duration, insist: len(s.Transports) > 0, namedOps: len(s.Ops) > 0}
	for _, name := range distinctOr(s.Transports, transport.Usual()) {
		for _, opName := range distinctOr(s.Ops, Operations()) {
			op, err := findOperation(opName)
			if err != nil {
				return Plan{}, err
			}
			for _, c := range s.cases(name, op) {
				// An operation that the user didn't name is dropped where the payload doesn't suit it.
				if err := op.takes(c); err != nil && len(s.Ops) == 0 {
					unsuited = err
					continue
				}
				plan.cases = append(plan.cases, c)
			}
		}
	}
	if len(plan.cases) == 0 {
		return Plan{}, unsuited
	}
	for _, c := range plan.cases {
		if err := c.check(); err != nil {
			return Plan{}, err
		}
	}
	return plan, nil
}

func (s Selection) checkNumbers() error {
	if s.Duration < MinDuration || s.Duration > MaxDuration {
		return fmt.Errorf("the duration is %v, but must be from %v to %v", s.Duration, MinDuration, MaxDuration)
	}
	return cmp.Or(checkWindow(s.Window), CheckBlocks(cmp.Or(s.Blocks, 1)))
}

func (s Selection) cases(transportName string, op operation) []Case {
	modes := []Mode{Latency, Rate}
	if s.Mode != "" {
		modes = []Mode{s.Mode}
	}
	c := Case{Transport: transportName, Op: op.name, Blocks: cmp.Or(s.Blocks, 1), Memory: s.Memory}
	always := op.split != split{} && !op.plain
	if always {
		c.Blocks = cmp.Or(s.Blocks, op.split.blocks)
	}
	var cases []Case
	for _, c.Mode = range modes {
		if c.Window = 1; c.Mode == Rate && !op.blocking {
			c.Window = s.Window
		}
		usual := usualSizes[c.Mode]
		if c.Mode == Rate && op.rateSizes != nil {
			usual = op.rateSizes
		}
		if always || op.plain && c.Blocks > 1 {
			usual = []int{op.split.size}
		}
		sizes := distinctOr(s.Sizes, usual)
		if slices.Contains(sizes, op.onlySize) && op.onlySize != 0 {
			sizes = []int{op.onlySize}
		}
		for _, c.Size = range sizes {
			cases = append(cases, c)
		}
	}
	return cases
}

// distinctOr returns chosen without its repeats, or else usual, in a new slice.
func distinctOr[T comparable](chosen, usual []T) []T {
	if len(chosen) == 0 {
		return slices.Clone(usual)
	}
	var distinct []T
	for _, v := range chosen {
		if !slices.Contains(distinct, v) {
			distinct = append(distinct, v)
		}
	}
	return distinct
}

func checkTransport(name string) error {
	if err := transport.Check(name); err != nil {
		return fmt.Errorf("transport %q is %w", name, err)
	}
	return nil
}
