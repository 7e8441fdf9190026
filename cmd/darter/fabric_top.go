package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/gdamore/tcell/v2"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/darter-rdma/darter/internal/app/top"
)

const leastInterval = 100 * time.Millisecond

type topFlags struct {
	clusterFlags
	interval time.Duration
	count    int
	view     top.View
	json     bool
}

func newFabricTopCommand() *cobra.Command {
	var flags topFlags
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show each port's rates, live",
		Long: `Show the bytes, packets and errors a second of every port, the busiest first.
In a terminal, q quits, h adds up each host, space pauses, the arrows scroll, and
an order's initial sorts by it. With --count, or into a pipe, it prints plain tables.
Unless --timeout is given, an agent has one interval to answer, from 1s to 3s.`,
		Example: `  darter fabric top --hosts 'node[01-64]' --secret-file darter.secret
  darter fabric top --hosts @hostfile --secret-file darter.secret --count 1 --json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			flags.timeout = readingTimeout(cmd, flags.timeout, flags.interval)
			cluster, err := flags.open()
			if err != nil {
				return err
			}
			return failed(errors.Join(flags.show(cmd.Context(), cmd.OutOrStdout(), cluster), cluster.Close()))
		},
	}
	flags.define(cmd)
	set := cmd.Flags()
	set.DurationVar(&flags.interval, "interval", time.Second, "read the counters every `TIME`")
	set.IntVar(&flags.count, "count", 0, "print `N` updates, and exit")
	set.StringVar((*string)(&flags.view.Order), "sort", string(top.ByTraffic), "the `ORDER`: traffic, sent, received, errors or name")
	set.BoolVar(&flags.view.PerHost, "per-host", false, "add up each host's ports")
	set.BoolVar(&flags.json, "json", false, "print each update as one line of JSON")
	cmd.MarkFlagsMutuallyExclusive("json", "sort")
	cmd.MarkFlagsMutuallyExclusive("json", "per-host")
	var orders []string
	for _, order := range top.Orders {
		orders = append(orders, string(order))
	}
	cobra.CheckErr(errors.Join(
		cmd.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(orders, cobra.ShellCompDirectiveNoFileComp)),
		cmd.RegisterFlagCompletionFunc("interval", cobra.NoFileCompletions),
		cmd.RegisterFlagCompletionFunc("count", cobra.NoFileCompletions)))
	return cmd
}

func (f *topFlags) check(cmd *cobra.Command) error {
	if cmd.Flags().Changed("count") && f.count < 1 {
		return fmt.Errorf("--count must be at least 1, not %d", f.count)
	}
	if !slices.Contains(top.Orders, f.view.Order) {
		return fmt.Errorf("--sort takes traffic, sent, received, errors or name, not %q", f.view.Order)
	}
	return checkInterval("--interval", f.interval, leastInterval)
}

func checkInterval(flag string, interval, least time.Duration) error {
	if interval < least {
		return fmt.Errorf("%s must be at least %v, not %v", flag, least, interval)
	}
	return nil
}

// readingTimeout keeps a hung agent from holding up the others' rates, unless the user has chosen a timeout.
func readingTimeout(cmd *cobra.Command, timeout, interval time.Duration) time.Duration {
	if cmd.Flags().Changed("timeout") {
		return timeout
	}
	return min(timeout, max(interval, time.Second))
}

func (f *topFlags) show(ctx context.Context, out io.Writer, cluster top.Sampler) error {
	if !f.json && f.count == 0 && term.IsTerminal(int(os.Stdout.Fd())) {
		// A terminal that can't be driven, as with TERM=dumb, gets the plain tables.
		if screen, err := tcell.NewScreen(); err == nil && screen.Init() == nil {
			return top.Live(ctx, screen, cluster, f.interval, f.view)
		}
	}
	printed := 0
	for update, err := range top.Updates(ctx, cluster, f.interval) {
		if err != nil {
			return err
		}
		if err := f.print(out, update); err != nil {
			return err
		}
		if printed++; printed == f.count {
			return update.Err()
		}
	}
	return nil
}

func (f *topFlags) print(out io.Writer, update *top.Update) error {
	if f.json {
		return json.NewEncoder(out).Encode(update)
	}
	_, err := io.WriteString(out, f.view.Text(update))
	return err
}
