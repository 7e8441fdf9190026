package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/diag/display"
)

// maxGridHosts is the most whose matrix fits a terminal.
const maxGridHosts = 16

func newFabricProbeCommand() *cobra.Command {
	var flags clusterFlags
	var options diag.ProbeOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Prove pairs of hosts with real transfers, and name the host at fault",
		Long: `Have pairs of agents send small and large messages there and back, and check every byte.
In each round a host has one partner. A host that the bad pairs share is named.
--timeout is also the time that each message has to come back.

The exit status is 0 if all is well, 1 with findings, and 2 if it couldn't probe.`,
		Example: `  darter fabric probe --hosts 'node[01-64]' --secret-file darter.secret
  darter fabric probe --hosts @hostfile --secret-file darter.secret --transport ibverbs --rounds 8 --json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           refuseEmpty("transport"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Rounds < 1 {
				return fmt.Errorf("--rounds must be at least 1, not %d", options.Rounds)
			}
			if options.Transport != "" && !slices.Contains(transport.Names(), options.Transport) {
				return fmt.Errorf("the transport %q is %w", options.Transport, transport.Check(options.Transport))
			}
			cluster, err := flags.open()
			if err != nil {
				return err
			}
			defer func() { _ = cluster.Close() }()
			matrix, err := cluster.Probe(cmd.Context(), options)
			switch {
			case err != nil:
				return couldNotCheck(err)
			case len(matrix.Probes) == 0 && len(matrix.Findings) == 0:
				return fmt.Errorf("a probe takes two agents, and --hosts names only that of %s", matrix.Hosts[0])
			case asJSON:
				err = printJSON(cmd.OutOrStdout(), matrix)
			default:
				err = printMatrix(cmd.OutOrStdout(), matrix)
			}
			return cmp.Or(couldNotCheck(err), verdict(matrix.Findings))
		},
	}
	flags.define(cmd)
	defineTransport(cmd, &options.Transport, "insist on the transport", "each pair's best")
	cmd.Flags().IntVar(&options.Rounds, "rounds", 63, "give a host at most `N` partners")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("rounds", cobra.NoFileCompletions))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object, with every pair")
	return cmd
}

func printMatrix(w io.Writer, m *diag.Matrix) error {
	passed := map[string][]diag.Probe{}
	failures := 0
	for _, p := range m.Probes {
		if p.FailedAt == "" {
			passed[p.Transport] = append(passed[p.Transport], p)
		} else {
			failures++
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Probed %d of %s among %s; %d failed.\n%s\n",
		len(m.Probes), counted(len(m.Hosts)*(len(m.Hosts)-1)/2, "pair"), counted(len(m.Hosts), "host"), failures, aliasNotes(m.Aliases))
	if len(m.Probes) > 0 && len(m.Hosts) <= maxGridHosts {
		text.WriteString(probeGrid(m) + "\n")
	}
	for _, name := range slices.Sorted(maps.Keys(passed)) {
		text.WriteString(probeSummary(m.Hosts, name, passed[name]) + "\n")
	}
	if _, err := io.WriteString(w, text.String()); err != nil {
		return err
	}
	return printFindings(w, m.Findings)
}

// probeGrid has a row and a column for each host.
func probeGrid(m *diag.Matrix) string {
	cells := map[[2]int]string{}
	for _, p := range m.Probes {
		cell := fmt.Sprintf("%.2f", p.Bandwidth/1e9)
		if p.FailedAt != "" {
			cell = "FAIL"
		}
		cells[[2]int{p.From, p.To}], cells[[2]int{p.To, p.From}] = cell, cell
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "GB/s\t\t")
	for column := range m.Hosts {
		fmt.Fprintf(table, "%d\t", column+1)
	}
	for row, name := range m.Hosts {
		fmt.Fprintf(table, "\n%s\t%d\t", oneLine(name), row+1)
		for column := range m.Hosts {
			fmt.Fprintf(table, "%s\t", cmp.Or(cells[[2]int{row, column}], "-"))
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a Builder doesn't fail
	return text.String()
}

// probeSummary has the typical and the worst of the pairs that passed on one transport.
func probeSummary(hosts []string, transport string, probes []diag.Probe) string {
	pair := func(p diag.Probe) string { return oneLine(hosts[p.From] + " and " + hosts[p.To]) }
	byLatency := slices.SortedFunc(slices.Values(probes), func(a, b diag.Probe) int { return cmp.Compare(b.Latency, a.Latency) })
	byBandwidth := slices.SortedFunc(slices.Values(probes), func(a, b diag.Probe) int { return cmp.Compare(a.Bandwidth, b.Bandwidth) })
	middle := len(probes) / 2
	return fmt.Sprintf("%s, %s:\n  latency    median %.1f µs, worst %.1f µs between %s\n  bandwidth  median %s, worst %s between %s\n",
		oneLine(transport), counted(len(probes), "pair"),
		byLatency[middle].Latency, byLatency[0].Latency, pair(byLatency[0]),
		display.Scaled(&byBandwidth[middle].Bandwidth, "B/s"), display.Scaled(&byBandwidth[0].Bandwidth, "B/s"), pair(byBandwidth[0]))
}
