package main

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/run"
	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/verbs"
)

func newRunCommand() *cobra.Command {
	var only string
	cmd := &cobra.Command{
		Use:   "run [--transport NAME] -- PROGRAM [ARGUMENT...]",
		Short: "Run an unmodified DAT program on Darter",
		Long: `Run a program, and all that it starts, with Darter's DAT libraries in place of the
system's. It needs no root and no dat.conf. Other providers' names, such as ofa-v2-ib0,
lead to Darter too: to the transport that is named, or else to iwarp.

The program takes the place of this process, so its signals and exit status are its own.
The libraries are found beside darter, where packages put them, or in DARTER_LIBDIR.`,
		Example: `  darter run --transport shm -- dtest -s
  darter run --transport shm -- dtest -h 127.0.0.1
  darter run -- dapltest -T L -D darter-roce -m 10`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a program, as in darter run -- dtest -s")
			}
			if cmd.Flags().Changed("transport") && !slices.Contains(datconf.Transports(), only) {
				return fmt.Errorf("the transport %q is not one of %s", only, strings.Join(datconf.Transports(), ", "))
			}
			return runProgram(cmd, only, args)
		},
	}
	cmd.Flags().SetInterspersed(false) // the flags after the program are its own
	cmd.Flags().StringVar(&only, "transport", "", "offer only `NAME`, one of "+strings.Join(datconf.Transports(), ", ")+" (default all)")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("transport", cobra.FixedCompletions(datconf.Transports(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func runProgram(cmd *cobra.Command, only string, args []string) error {
	signal.Reset() // there is nothing to clean up, and a SIGINT that was ignored must stay so
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	problems, err := run.Prepare(only)
	if errors.Is(err, verbs.ErrInvalid) {
		return err
	} else if err != nil {
		return failed(err)
	}
	switch n := len(problems); {
	case n == 1:
		fmt.Fprintf(cmd.ErrOrStderr(), "darter: warning: %s\n", oneLine(problems[0].Error()))
	case n > 1:
		fmt.Fprintf(cmd.ErrOrStderr(), "darter: warning: %s (darter dat check lists all %d)\n", oneLine(problems[0].Error()), n)
	}
	return failed(run.Exec(args))
}

// failureStatus tells a program that didn't start from other failures, as shells do.
func failureStatus(err error) int {
	switch {
	case errors.Is(err, run.ErrNotFound):
		return exitNotFound
	case errors.Is(err, run.ErrCannotRun):
		return exitCannotRun
	}
	return exitFailure
}
