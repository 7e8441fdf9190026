package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/registry"
	"github.com/darter-rdma/darter/internal/app/run"
	"github.com/darter-rdma/darter/internal/app/transport"
)

func newDATCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dat",
		Short: "List DAT's registry, or check a dat.conf",

		SuggestionsMinimumDistance: 2,
		Args:                       knownCommand,
		RunE:                       showHelp,
	}
	cmd.AddCommand(newDATListCommand(), newDATCheckCommand())
	return cmd
}

func newDATListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the names that a DAT program can ask for, and whether each opens",
		Long: `List the entries of DAT_OVERRIDE or else /etc/dat.conf, and the built-in ones. Darter's
are opened and closed again. Other providers' libraries are looked for, but not loaded.
Nothing is sent.`,
		Example: `  darter dat list
  darter run --transport shm -- darter dat list --json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := transport.CheckEnvironment(); err != nil {
				return err
			}
			if asJSON {
				return failed(printJSON(cmd.OutOrStdout(), registry.List()))
			}
			return failed(printRegistry(cmd.OutOrStdout(), registry.List()))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func printRegistry(w io.Writer, report registry.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "name\tapi\tline\tia_params\tstate")
	for _, e := range report.Entries {
		line, state := strconv.Itoa(e.Line), e.State
		if e.Alias {
			line = "alias"
		} else if e.Line == 0 {
			line = "built in"
		}
		if e.State == registry.Untried {
			state += ": a provider other than Darter, " + e.Library
		} else if e.Reason != "" {
			state += ": " + e.Reason
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", oneLine(e.Name), e.API, line, oneLine(e.IAParams), oneLine(state))
	}
	libraries, err := run.Libraries()
	if err != nil {
		libraries = err.Error()
	}
	fmt.Fprintf(table, "\nfile: %s\nfor C programs: %s\n", oneLine(cmp.Or(report.File, "none")), oneLine(libraries))
	fmt.Fprint(table, formatFindings(report.File, report.Problems))
	return table.Flush()
}

func newDATCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Find the mistakes in a dat.conf",
		Long: `Print each mistake in a dat.conf with its line, cause and cure: in the grammar, in what
the lines ask of this host, and whatever the system's libdat2 would trip over.
The exit status is 1 if there is any.`,
		Example: "  darter dat check /etc/dat.conf",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("check takes one file, such as /etc/dat.conf, but got %d", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := transport.CheckEnvironment(); err != nil {
				return err
			}
			return failed(checkRegistry(cmd.OutOrStdout(), args[0]))
		},
	}
}

func checkRegistry(w io.Writer, path string) error {
	entries, found, err := registry.Check(path)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		_, err := fmt.Fprintf(w, "%s: no mistakes; entries in use: %d\n", oneLine(path), entries)
		return err
	}
	if _, err := io.WriteString(w, formatFindings(path, found)); err != nil {
		return err
	}
	return fmt.Errorf("mistakes in %s: %d", path, len(found))
}

// formatFindings writes them as compilers do, so that editors can go to each.
func formatFindings(path string, found []registry.Finding) string {
	var text strings.Builder
	for _, f := range found {
		place := path
		if f.Line > 0 {
			place += ":" + strconv.Itoa(f.Line)
		}
		fmt.Fprintln(&text, oneLine(place+": "+f.Message))
	}
	return text.String()
}
