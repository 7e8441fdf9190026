package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/bench"
	"github.com/darter-rdma/darter/internal/app/transport"
)

func newBenchCommand() *cobra.Command {
	var flags benchFlags
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure latency, rate and bandwidth between two processes",
		Long: `Move real bytes between two processes, check them, and print how fast they went.

By default the second process is a child on this host. To measure between two
hosts, run --listen on one and --connect on the other, which chooses the cases.

The operations send, write, read and atomic are on the package verbs, and the others
on the package darter. These move their payload in blocks:

  strided   a put of blocks that are one block apart; by default 64KiB in 1024
  indexed   a put of blocks chosen by two shuffled lists; by default 4MiB in 256
  object    a value with a slice for each block, one at a time; by default 64MiB in 64
  tag, get  with --blocks above 1, as strided; then by default 64KiB

Latency has one operation in flight: it is from issue to completion for read, atomic,
get and fadd, and half a round trip for the others. A rate run lasts until its last
byte has arrived.

The operation alltoall runs alone, as a job: start it with MPICH's mpiexec (mpiexec.mpich on
Debian; Open MPI's won't do), with srun --mpi=pmi2, or with RANK, WORLD_SIZE, MASTER_ADDR and
MASTER_PORT set. Every rank sends a message to every other. Its latency is that of a whole
exchange, and its rates are those of all ranks together.`,
		Example: `  darter bench
  darter bench --transport shm --op tag,put --mode latency --cpus 0,1
  darter bench --op get --mode rate --size 64KiB,1MiB --window 1 --json
  darter bench --op strided,tag --size 1MiB --blocks 4096
  mpiexec.mpich -n 8 darter bench --op alltoall

  darter bench --listen :7471 --secret-file darter.secret          # on one host
  darter bench --connect server:7471 --secret-file darter.secret   # on the other`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			if err := errors.Join(transport.CheckEnvironment(), transport.CheckDefault()); err != nil {
				return err
			}
			if flags.adapter != "" {
				if err := transport.MakeDefault(flags.adapter); err != nil {
					return failed(err)
				}
			}
			if flags.asJob() {
				return runJob(cmd, &flags)
			}
			if flags.child {
				return serveParent(cmd, &flags)
			}
			secret, err := flags.secret()
			if err != nil {
				return err
			}
			if flags.listen != "" {
				return listen(cmd, &flags, secret)
			}
			plan, err := flags.plan(bench.Selection.Plan)
			if err != nil {
				return err
			}
			return failed(measure(cmd, &flags, secret, plan))
		},
	}
	flags.define(cmd)
	return cmd
}

func measure(cmd *cobra.Command, flags *benchFlags, secret []byte, plan bench.Plan) (err error) {
	session, err := openSession(cmd, flags, secret)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	// Only now, or the child would inherit this process's CPU.
	if err := flags.pin(measuringSide); err != nil {
		return err
	}
	report := newBenchReport(cmd.OutOrStdout(), os.Stderr, flags.json, plan.Len())
	defer report.hideProgress()
	if err := session.Run(plan, report); err != nil {
		return err
	}
	return report.finish(benchLegend)
}

func openSession(cmd *cobra.Command, flags *benchFlags, secret []byte) (*bench.Session, error) {
	if flags.connect != "" {
		return bench.Dial(cmd.Context(), flags.connect, secret)
	}
	args := []string{cmd.Name(), "--child"}
	for _, cpu := range flags.cpus {
		args = append(args, "--cpus", strconv.Itoa(cpu))
	}
	return bench.Spawn(cmd.Context(), args...)
}

func serveParent(cmd *cobra.Command, flags *benchFlags) error {
	// Ctrl-C reaches both processes, and is the parent's to act on.
	signal.Ignore(os.Interrupt, syscall.SIGPIPE)
	if err := flags.pin(respondingSide); err != nil {
		return failed(err)
	}
	if bench.ServeParent(cmd.Context()) != nil {
		os.Exit(exitFailure) // in silence: the parent prints the reason
	}
	return nil
}

func listen(cmd *cobra.Command, flags *benchFlags, secret []byte) error {
	address, err := flags.permit(flags.listen)
	if err != nil {
		return err
	}
	if err := flags.pin(respondingSide); err != nil {
		return failed(err)
	}
	listener, err := bench.Listen(address, secret)
	if err != nil {
		return failed(err)
	}
	log := cmd.ErrOrStderr()
	fmt.Fprintf(log, "listening on %v\n", listener.Addr())
	fmt.Fprintf(log, "limits: one client at a time; per case, size %s, blocks %d, window %d, duration %v, memory %d GiB\n",
		bench.FormatSize(bench.MaxSize), bench.MaxBlocks, bench.MaxWindow, bench.MaxDuration, bench.MaxMemory>>30)
	return failed(listener.Serve(cmd.Context(), func(peer net.Addr, err error) {
		if err != nil {
			fmt.Fprintf(log, "dropped %v: %s\n", peer, oneLine(err.Error()))
		} else {
			fmt.Fprintf(log, "served %v\n", peer)
		}
	}))
}
