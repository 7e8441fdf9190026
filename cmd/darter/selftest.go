package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/selftest"
	"github.com/darter-rdma/darter/internal/app/transport"
)

type selftestFlags struct {
	device        transport.Device
	run           string
	verbose, json bool
}

func newSelftestCommand() *cobra.Command {
	var flags selftestFlags
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Check that the transports and adapters here behave as they should",
		Long: `Run the conformance checks on every usable transport and adapter, and print what
passed, what was skipped and what failed, with all that a bug report needs.

The checks connect this host to itself: on loopback, or at an adapter's own address.
Those that would send multicast to the network are left out.`,
		Example: `  darter selftest
  darter selftest --device mlx5_0 --json > report.json
  darter selftest --transport iwarp --run atomic --verbose`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return runSelftest(cmd, &flags) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	defineTransport(cmd, &flags.device.Transport, "check only", "all that are usable")
	defineAdapter(cmd, &flags.device.Adapter, "check only the adapter `NAME`, as darter info lists it")
	set.StringVar(&flags.run, "run", "", "run only the checks whose names match `REGEXP`")
	set.BoolVarP(&flags.verbose, "verbose", "v", false, "list every check")
	set.BoolVar(&flags.json, "json", false, "print one JSON object, with every check")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("run", cobra.NoFileCompletions))
	return cmd
}

func runSelftest(cmd *cobra.Command, flags *selftestFlags) error {
	if err := settleDevice(&flags.device); err != nil {
		return err
	}
	match, err := regexp.Compile(flags.run)
	if err != nil {
		return fmt.Errorf("--run takes a regular expression, such as atomic or 'read|write': %w", err)
	}
	if err := transport.CheckEnvironment(); err != nil {
		return err
	}
	host := selftest.DescribeHost(version())
	printer := newSelftestPrinter(cmd.OutOrStdout(), os.Stderr, flags, host)
	report, err := selftest.Run(cmd.Context(), host, selftest.Options{Only: flags.device, Match: match}, printer)
	if errors.Is(err, selftest.ErrNoChecks) {
		return fmt.Errorf("no check has a name that matches %q; --verbose without --run lists them", flags.run)
	}
	if flags.json {
		printer.err = printJSON(cmd.OutOrStdout(), report)
	}
	return failed(errors.Join(err, printer.err))
}
