package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/bench"
	"github.com/darter-rdma/darter/internal/app/info"
	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/app/registry"
	"github.com/darter-rdma/darter/internal/app/selftest"
	"github.com/darter-rdma/darter/internal/app/top"
	"github.com/darter-rdma/darter/internal/app/topology"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/rig/promise"
)

// everyCommand returns a command and all that are beneath it.
func everyCommand(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		all = append(all, everyCommand(child)...)
	}
	return all
}

func TestPromisedFlags(t *testing.T) {
	var lines []string
	for _, command := range everyCommand(newRootCommand()) {
		lines = append(lines, command.CommandPath())
		describe := func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			line := command.CommandPath() + " --" + flag.Name
			if flag.NoOptDefVal == "" {
				line += " VALUE"
			}
			lines = append(lines, line)
			if flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s --%s", command.CommandPath(), flag.Shorthand, flag.Name))
			}
		}
		command.LocalFlags().VisitAll(describe)
		command.InheritedFlags().VisitAll(describe)
	}
	promise.Keep(t, "flags.txt", lines)
}

func TestPromisedJSON(t *testing.T) {
	lines := slices.Concat(
		promise.JSON[bench.Result]("darter bench"),
		promise.JSON[registry.Report]("darter dat list"),
		promise.JSON[doctorReport]("darter doctor"),
		promise.JSON[clusterReport]("darter fabric check"),
		promise.JSON[diag.Snapshot]("darter fabric check --save"),
		promise.JSON[diag.Matrix]("darter fabric probe"),
		promise.JSON[top.Update]("darter fabric top"),
		promise.JSON[topology.Report]("darter fabric topology"),
		promise.JSON[info.Report]("darter info"),
		promise.JSON[ipoib.Report]("darter ipoib"),
		promise.JSON[ndReport]("darter nd list"),
		promise.JSON[selftest.Report]("darter selftest"),
	)
	for _, command := range everyCommand(newRootCommand()) {
		label := command.CommandPath() + ": "
		if command.Flag("json") != nil && !slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, label) }) {
			t.Errorf("this test lacks the type of what %s --json prints", command.CommandPath())
		}
	}
	promise.Keep(t, "json.txt", lines)
}

func TestPromisedRoutes(t *testing.T) {
	promise.Keep(t, "routes.txt", slices.Concat(
		[]string{"GET " + agentapi.HealthPath, "GET " + agentapi.MetricsPath},
		promise.JSON[agentapi.Hello]("GET "+agentapi.HelloPath),
		promise.JSON[diag.Inventory]("GET "+agentapi.InventoryPath),
		promise.JSON[diag.Sample]("GET "+agentapi.CountersPath),
		promise.JSON[[]diag.Subnet]("GET "+agentapi.SubnetsPath),
		promise.JSON[agentapi.ReachRequest]("POST "+agentapi.ReachPath+", request"),
		promise.JSON[agentapi.ReachReply]("POST "+agentapi.ReachPath),
		promise.JSON[agentapi.ProbeRequest]("POST "+agentapi.ProbePath+", request"),
		promise.JSON[agentapi.ProbeResult]("POST "+agentapi.ProbePath),
		promise.JSON[agentapi.Problem]("a refusal"),
	))
}
