package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/app/bench"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/job"
)

const jobLegend = `
%d ranks. Latency is that of one exchange among all, and rates are their sum.
M is 10^6 and GB is 10^9 bytes. Every case's bytes were verified.
`

var errAlone = errors.New("alltoall needs two ranks or more; start it with mpiexec.mpich -n 4 or srun --mpi=pmi2 -n 4, " +
	"or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT")

// runJob is one rank of the operation alltoall.
func runJob(cmd *cobra.Command, flags *benchFlags) error {
	plan, err := flags.plan(bench.Selection.JobPlan)
	if err != nil {
		return err
	}
	secret, err := flags.secret()
	if err != nil {
		return err
	}
	options := job.Options{Node: darter.Options{Secret: secret}, Insecure: flags.insecure}
	if cmd.Flags().Changed("budget") {
		options.Node.Sharing = &darter.Sharing{Budget: flags.budget}
	}
	j, err := transport.JoinJob(cmd.Context(), transport.Device{Transport: plan.Transport()}, options)
	if errors.Is(err, darter.ErrInvalid) && !errors.As(err, new(*job.RankError)) {
		return err
	} else if err != nil {
		return failed(err)
	}
	if j.Size() == 1 {
		return errors.Join(errAlone, j.Finish(cmd.Context()), j.Close())
	}
	defer context.AfterFunc(cmd.Context(), func() { j.Abort(errors.New("it was interrupted")) })()
	report := newBenchReport(cmd.OutOrStdout(), os.Stderr, flags.json, plan.Len())
	defer report.hideProgress()
	if err = bench.RunJob(cmd.Context(), j.Job, plan, report); err != nil {
		j.Abort(err)
		if failure, ok := errors.AsType[*job.RankError](context.Cause(j.Context())); ok && failure.Rank != j.Rank() {
			err = failure
		}
	} else {
		err = j.Finish(cmd.Context())
	}
	if err = cmp.Or(err, j.Close()); err == nil && j.Rank() == 0 {
		err = report.finish(fmt.Sprintf(jobLegend, j.Size()))
	}
	return failed(err)
}
