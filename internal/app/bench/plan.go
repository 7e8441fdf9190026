package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/darter-rdma/darter/internal/app/transport"
)

// A Selection is what the user asked for. An empty list or mode means the usual
// ones.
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
}

// Len returns the number of cases.
func (p Plan) Len() int { return len(p.cases) }

var usualSizes = map[Mode][]int{Latency: {8}, Rate: {8, 4 << 10, 1 << 20}}

// Plan expands the selection, or says what is wrong with it.
func (s Selection) Plan() (Plan, error) {
	if s.Duration < MinDuration || s.Duration > MaxDuration {
		return Plan{}, fmt.Errorf("the duration is %v, but must be from %v to %v", s.Duration, MinDuration, MaxDuration)
	}
	if err := checkWindow(s.Window); err != nil {
		return Plan{}, err
	}
	plan := Plan{duration: s.Duration, insist: len(s.Transports) > 0}
	for _, name := range distinctOr(s.Transports, transport.Built()) {
		for _, opName := range distinctOr(s.Ops, Operations()) {
			op, err := findOperation(opName)
			if err != nil {
				return Plan{}, err
			}
			plan.cases = append(plan.cases, s.cases(name, op)...)
		}
	}
	for _, c := range plan.cases {
		if err := c.check(); err != nil {
			return Plan{}, err
		}
	}
	return plan, nil
}

func (s Selection) cases(transportName string, op operation) []Case {
	modes := []Mode{Latency, Rate}
	if s.Mode != "" {
		modes = []Mode{s.Mode}
	}
	var cases []Case
	for _, mode := range modes {
		c := Case{Transport: transportName, Op: op.name, Mode: mode, Blocks: s.Blocks, Window: 1, Memory: s.Memory}
		usual := usualSizes[Latency]
		if mode == Rate {
			c.Window, usual = s.Window, usualSizes[Rate]
		}
		sizes := distinctOr(s.Sizes, usual)
		// Sizes that don't suit an operation are dropped, unless that would
		// silently drop an operation that the user named.
		if op.onlySize != 0 && (len(s.Ops) == 0 || slices.Contains(sizes, op.onlySize)) {
			sizes = slices.DeleteFunc(sizes, func(size int) bool { return size != op.onlySize })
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
		return fmt.Errorf("transport %q is %w; use %s", name, err, strings.Join(transport.Built(), " or "))
	}
	return nil
}
