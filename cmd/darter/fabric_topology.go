package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/topology"
)

func newTopologyCommand() *cobra.Command {
	var flags clusterFlags
	var asJSON, asGraphviz bool
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Show what is cabled to what",
		Long: `List InfiniBand's switches, adapters, links and subnet managers, and mark the faults.
Ethernet's switches can't be seen, so its ports are listed by IP network.

Without --hosts, it shows what this host sees, which for InfiniBand needs root, but no agent.`,
		Example: `  darter fabric topology
  darter fabric topology --hosts 'node[01-64]' --secret-file darter.secret --graphviz | dot -Tsvg > fabric.svg`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON && asGraphviz {
				return errors.New("choose one of --json and --graphviz")
			}
			report, err := gatherTopology(cmd.Context(), &flags)
			switch {
			case err != nil:
				return err
			case asJSON:
				return failed(printJSON(cmd.OutOrStdout(), report))
			case asGraphviz:
				return failed(report.WriteGraphviz(cmd.OutOrStdout()))
			}
			return failed(report.WriteText(cmd.OutOrStdout()))
		},
	}
	flags.define(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object, with every port's counters")
	cmd.Flags().BoolVar(&asGraphviz, "graphviz", false, "print a graph for Graphviz's dot")
	return cmd
}

func gatherTopology(ctx context.Context, flags *clusterFlags) (topology.Report, error) {
	if flags.hosts == "" {
		ctx, cancel := flags.limitWalks(ctx)
		defer cancel()
		report, err := topology.Local(ctx)
		return report, failed(err)
	}
	cluster, err := flags.open()
	if err != nil {
		return topology.Report{}, err
	}
	snapshot, err := cluster.Survey(ctx)
	if err = errors.Join(err, cluster.Close()); err != nil {
		return topology.Report{}, failed(err)
	}
	return topology.Of(snapshot), nil
}
