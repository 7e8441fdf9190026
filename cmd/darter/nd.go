package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/catalogue"
)

// An ndReport is what darter nd list prints.
type ndReport struct {
	SchemaVersion int               `json:"schema_version"`
	Providers     []catalogue.Entry `json:"providers"`
}

func newNDCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nd",
		Short: "Install, remove and list NetworkDirect providers, on Windows",

		SuggestionsMinimumDistance: 2,
		Args:                       knownCommand,
		RunE:                       showHelp,
	}
	cmd.AddCommand(newNDInstallCommand(), newNDRemoveCommand(), newNDListCommand())
	return cmd
}

func newNDInstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install [DLL]",
		Short: "Enter darter-nd.dll in Winsock's catalogue, where programs look for it",
		Long: `Enter the DLL in Winsock's catalogue, for both versions of NetworkDirect, and check
that it is there. That takes an administrator. By default it is the darter-nd.dll beside
this program. It isn't copied, and every user's programs will load it, so keep it where
only administrators can write.`,
		Example: `  darter nd install
  darter nd install "C:\Program Files\Darter\darter-nd.dll"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || slices.Contains(args, "") {
				return errors.New("install takes the path of one DLL, in quotes if it has spaces")
			}
			return nil
		},
		RunE: onCatalogue(func(w io.Writer, c catalogue.Catalogue, args []string) error {
			dll, err := providerPath(args)
			if err != nil {
				return err
			}
			changed, err := c.Install(dll)
			switch {
			case err == nil && changed:
				_, err = fmt.Fprintf(w, "Installed %s for versions 1 and 2.\n", oneLine(dll))
			case err == nil:
				_, err = fmt.Fprintf(w, "%s is already installed.\n", oneLine(dll))
			}
			return err
		}),
	}
}

func providerPath(args []string) (string, error) {
	if len(args) > 0 {
		return filepath.Abs(args[0])
	}
	program, err := os.Executable()
	return filepath.Join(filepath.Dir(program), catalogue.DLLName), err
}

func newNDRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove",
		Short: "Take Darter's entries out of Winsock's catalogue",
		Long: `Take Darter's entries out of Winsock's catalogue, and check that they are gone. That takes
an administrator. The DLL and other vendors' entries stay.`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onCatalogue(func(w io.Writer, c catalogue.Catalogue, _ []string) error {
			changed, err := c.Remove()
			switch {
			case err == nil && changed:
				_, err = fmt.Fprintln(w, "Removed Darter's provider.")
			case err == nil:
				_, err = fmt.Fprintln(w, "Darter's provider isn't installed.")
			}
			return err
		}),
	}
}

func newNDListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the NetworkDirect providers in Winsock's catalogue, of every vendor",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onCatalogue(func(w io.Writer, c catalogue.Catalogue, _ []string) error {
			providers, err := c.List()
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(w, ndReport{SchemaVersion: 1, Providers: providers})
			}
			return printProviders(w, providers)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func onCatalogue(run func(io.Writer, catalogue.Catalogue, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := catalogue.Open()
		if err != nil {
			return failed(err)
		}
		return failed(run(cmd.OutOrStdout(), c, args))
	}
}

func printProviders(w io.Writer, providers []catalogue.Entry) error {
	if len(providers) == 0 {
		_, err := fmt.Fprintln(w, "No NetworkDirect provider is installed; see darter nd install.")
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "name\tversion\tdll\tstate")
	for _, p := range providers {
		state := cmp.Or(ifKnown("unusable: %s", p.Problem), "installed")
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", oneLine(p.Name), p.Version, oneLine(p.DLL), oneLine(state))
	}
	return table.Flush()
}
