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
	var options run.Options
	cmd := &cobra.Command{
		Use:   "run [--transport NAME] [--loopback] -- PROGRAM [ARGUMENT...]",
		Short: "Run an unmodified libibverbs, MPI or DAT program on Darter",
		Long: `Run a program, and all that it starts, with Darter in place of the system's libibverbs,
librdmacm and DAT libraries. It needs no adapter, no kernel module and no root.

The devices are darter_shm, darter_iwarp and darter_roce. Binding to a loopback address
fails, so that no program advertises one, unless there is --loopback or --transport shm,
or the host has no other address.

DAT needs no dat.conf. Other providers' names, such as ofa-v2-ib0, lead to Darter too:
to the transport that is named, or else to iwarp. --transport ibverbs is for DAT on an
adapter, and leaves libibverbs and librdmacm alone.

The program takes the place of this process, so its signals and exit status are its own.
The libraries are found beside darter, where packages put them, or in DARTER_LIBDIR.`,
		Example: `  darter run -- ibv_devinfo
  darter run --transport shm -- ib_write_bw
  darter run --transport shm -- ib_write_bw 127.0.0.1
  darter run --transport roce --loopback -- rping -s -a 127.0.0.1
  darter run -- dapltest -T L -D darter-roce -m 10`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a program, as in darter run -- ibv_devinfo")
			}
			if cmd.Flags().Changed("transport") && !slices.Contains(datconf.Transports(), options.Transport) {
				return fmt.Errorf("the transport %q is not one of %s", options.Transport, strings.Join(datconf.Transports(), ", "))
			}
			return runProgram(cmd, options, args)
		},
	}
	cmd.Flags().SetInterspersed(false) // the flags after the program are its own
	cmd.Flags().StringVar(&options.Transport, "transport", "", "offer only `NAME`, one of "+strings.Join(datconf.Transports(), ", ")+" (default all)")
	cmd.Flags().BoolVar(&options.Loopback, "loopback", false, "let the program bind to a loopback address, though the host has others")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("transport", cobra.FixedCompletions(datconf.Transports(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func runProgram(cmd *cobra.Command, options run.Options, args []string) error {
	signal.Reset() // there is nothing to clean up, and a SIGINT that was ignored must stay so
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	warn := func(line string) { fmt.Fprintf(cmd.ErrOrStderr(), "darter: warning: %s\n", oneLine(line)) }
	err := run.Prepare(options, warn)
	if errors.Is(err, verbs.ErrInvalid) {
		return err
	} else if err != nil {
		return failed(err)
	}
	return failed(run.Exec(args, warn))
}

// failureStatus tells a program that didn't start from other failures, as shells do.
func failureStatus(err error) int {
	switch {
	case errors.As(err, new(unchecked)):
		return exitUsage
	case errors.Is(err, run.ErrNotFound):
		return exitNotFound
	case errors.Is(err, run.ErrCannotRun):
		return exitCannotRun
	}
	return exitFailure
}
