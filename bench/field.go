package main

import "context"

// A field is the contenders, each of which is found or built for the first goal that needs it.
type field struct {
	cores   cores
	scratch string

	darter     darter
	trial      trial
	ucx        ucx
	unmodified unmodified
}

func newField(on cores, scratch string) *field {
	return &field{cores: on, scratch: scratch, darter: darter{cores: on}, trial: trial{cores: on}}
}

// contest returns the two contenders for a goal.
func (f *field) contest(ctx context.Context, g goal) (contest, error) {
	if err := f.prepare(ctx, g); err != nil {
		return contest{}, err
	}
	ours, theirs := f.trial.darter, f.trial.baseline
	switch g.Against {
	case againstUCX:
		ours, theirs = f.darter.sample, f.ucx.sample
	case againstContiguous:
		ours, theirs = f.darter.sample, f.darter.contiguous
	case againstBusyTCP:
		ours = f.unmodified.sample
	case againstBench:
		ours, theirs = f.unmodified.sample, f.darter.sample
	}
	return contest{ours, theirs, f.cores.distance}, nil
}

func (f *field) prepare(ctx context.Context, g goal) (err error) {
	if g.Against == againstUCX && f.ucx.perftest == "" {
		if f.ucx, err = findUCX(ctx, f.cores); err != nil {
			return err
		}
	}
	needsTrial := g.Against != againstUCX && g.Against != againstContiguous && g.Against != againstBench
	if needsTrial && f.trial.program == "" {
		if f.trial.program, err = build(ctx, "trial", f.scratch); err != nil {
			return err
		}
	}
	if (!needsTrial || g.Group == libibverbsGroup) && f.darter.program == "" {
		if f.darter.program, err = build(ctx, "../cmd/darter", f.scratch); err != nil {
			return err
		}
	}
	if g.Group == libibverbsGroup && f.unmodified.darter == "" {
		f.unmodified, err = prepareUnmodified(ctx, f.darter)
	}
	return err
}
