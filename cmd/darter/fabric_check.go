package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/wholefile"
)

// A clusterReport is what darter fabric check prints.
type clusterReport struct {
	SchemaVersion int            `json:"schema_version"`
	Time          time.Time      `json:"time"`
	Hosts         int            `json:"hosts"`
	Answered      int            `json:"answered"`
	Aliases       []diag.Alias   `json:"aliases,omitzero"`
	Subnets       int            `json:"subnets"`
	Unwalked      string         `json:"unwalked,omitzero"`
	Findings      []diag.Finding `json:"findings"`
	Changes       []diag.Change  `json:"changes,omitzero"` // nil without --against
}

type checkFlags struct {
	clusterFlags
	save, against string
	asJSON        bool
}

func newFabricCheckCommand() *cobra.Command {
	var flags checkFlags
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Say what is wrong in a cluster, where, and what to do",
		Long: `Ask every host's agent what it has, compare the hosts, have them try each other's
addresses, and walk the InfiniBand subnets. An agent that fails is one more finding.
Without --hosts, check only the subnets that this host is in.

The exit status is 0 if all is well, 1 with findings, and 2 if it couldn't check.`,
		Example: `  darter fabric check --hosts 'node[01-64]' --secret-file darter.secret
  darter fabric check --hosts @hostfile --secret-file darter.secret --save good.json
  darter fabric check --hosts @hostfile --secret-file darter.secret --against good.json --json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           refuseEmpty("save", "against"),
		RunE:              func(cmd *cobra.Command, _ []string) error { return flags.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags.define(cmd)
	cmd.Flags().StringVar(&flags.save, "save", "", "keep a snapshot of the cluster in `FILE`")
	cmd.Flags().StringVar(&flags.against, "against", "", "say what has changed since the snapshot in `FILE`")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print one JSON object")
	return cmd
}

func (f *checkFlags) run(ctx context.Context, w io.Writer) error {
	before, err := f.prepareFiles()
	if err != nil {
		return couldNotCheck(err)
	}
	snapshot, err := f.survey(ctx)
	if err != nil {
		return err
	}
	report := newClusterReport(before, snapshot)
	saveErr := f.saveSnapshot(snapshot) // first, since a closed pipe ends the process
	if f.asJSON {
		err = printJSON(w, report)
	} else {
		err = printClusterReport(w, report)
	}
	return cmp.Or(couldNotCheck(cmp.Or(saveErr, err)), verdict(report.Findings))
}

// prepareFiles finds mistakes in --save and --against before any agent is asked. It returns the latter's snapshot, if any.
func (f *checkFlags) prepareFiles() (*diag.Snapshot, error) {
	if f.save != "" {
		if err := wholefile.Check(f.save); err != nil {
			return nil, fmt.Errorf("--save: %w", err)
		}
	}
	if f.against == "" {
		return nil, nil
	}
	file, err := os.Open(f.against)
	if err != nil {
		return nil, fmt.Errorf("--against: %w; make it with --save", err)
	}
	defer func() { _ = file.Close() }()
	before, err := diag.ReadSnapshot(file)
	if err != nil {
		return nil, fmt.Errorf("--against %s: %w", f.against, err)
	}
	return before, nil
}

func (f *checkFlags) survey(ctx context.Context) (*diag.Snapshot, error) {
	if f.hosts == "" {
		ctx, cancel := f.limitWalks(ctx)
		defer cancel()
		return surveyOwnSubnets(ctx)
	}
	cluster, err := f.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = cluster.Close() }()
	snapshot, err := cluster.Survey(ctx)
	return snapshot, couldNotCheck(err)
}

func surveyOwnSubnets(ctx context.Context) (*diag.Snapshot, error) {
	snapshot := &diag.Snapshot{SchemaVersion: diag.SchemaVersion, Time: time.Now(), Hosts: []diag.Host{}}
	var err error
	if snapshot.Subnets, err = diag.Discover(ctx, diag.DiscoverOptions{}); err != nil && len(snapshot.Subnets) == 0 {
		return nil, fmt.Errorf("name the hosts that run darter agent, as in --hosts 'node[01-64]', "+
			"since this host has no subnet to check: %w", err)
	}
	if err != nil {
		snapshot.Unwalked = err.Error()
	}
	return snapshot, nil
}

func (f *checkFlags) saveSnapshot(snapshot *diag.Snapshot) error {
	if f.save == "" {
		return nil
	}
	content, err := json.Marshal(snapshot)
	if err == nil {
		err = wholefile.Write(f.save, append(content, '\n'))
	}
	if err != nil {
		return fmt.Errorf("--save: %w", err)
	}
	return nil
}

func newClusterReport(before, now *diag.Snapshot) clusterReport {
	report := clusterReport{
		SchemaVersion: diag.SchemaVersion, Time: now.Time,
		Hosts: len(now.Hosts), Aliases: now.Aliases, Subnets: len(now.Subnets), Unwalked: now.Unwalked, Findings: diag.Check(now),
	}
	for _, host := range now.Hosts {
		if host.Inventory != nil {
			report.Answered++
		}
	}
	if before != nil {
		report.Changes = append([]diag.Change{}, diag.Compare(before, now)...)
	}
	return report
}

func printClusterReport(w io.Writer, report clusterReport) error {
	var heading string
	if report.Hosts > 0 {
		heading = fmt.Sprintf("%d of %s answered.\n", report.Answered, counted(report.Hosts, "host"))
	}
	if report.Subnets > 0 {
		heading += fmt.Sprintf("Walked %s.\n", counted(report.Subnets, "InfiniBand subnet"))
	}
	heading += aliasNotes(report.Aliases)
	if report.Unwalked != "" {
		heading += fmt.Sprintf("Note: %s\n", oneLine(report.Unwalked))
	}
	if _, err := fmt.Fprintln(w, heading); err != nil {
		return err
	}
	if report.Changes != nil {
		if err := printChanges(w, report.Changes); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	return printFindings(w, report.Findings)
}

func aliasNotes(aliases []diag.Alias) string {
	var notes strings.Builder
	for _, alias := range aliases {
		fmt.Fprintf(&notes, "Note: %s\n", oneLine(alias.String()))
	}
	return notes.String()
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
