// Darter inspects, checks and measures RDMA transports, copies files over them, and runs libibverbs
// and DAT programs on them. See docs/command.md, docs/copy.md and docs/run.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/selftest"
	"github.com/darter-rdma/darter/internal/printable"
	"github.com/darter-rdma/darter/verbs"
)

const (
	exitFailure     = 1
	exitUsage       = 2
	exitCannotRun   = 126
	exitNotFound    = 127
	exitInterrupted = 130
)

// A failure is an error in doing what was asked. Any other error, cobra's own
// included, is in the asking.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func main() {
	selftest.Serve()
	os.Exit(execute())
}

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C doesn't wait for the clean-up

	cmd, err := newRootCommand().ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "darter: interrupted")
		return exitInterrupted
	case errors.Is(err, errFindings):
		return exitFailure
	case errors.As(err, new(failure)):
		fmt.Fprintf(os.Stderr, "darter: %s\n", oneLine(commandCures.Replace(err.Error())))
		return failureStatus(err)
	case errors.Is(err, verbs.ErrInvalid): // an environment variable, of which --help says nothing
		fmt.Fprintf(os.Stderr, "darter: %s\n", oneLine(commandCures.Replace(err.Error())))
		return exitUsage
	}
	fmt.Fprintf(os.Stderr, "darter: %s (see %s --help)\n", oneLine(err.Error()), cmd.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "darter",
		Short: "RDMA on adapters, or over shared memory, TCP and UDP with no kernel module and no root",
		Example: `  darter info       what works on this host
  darter selftest   whether it works as it should
  darter bench      how fast it is`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,

		SuggestionsMinimumDistance: 2,
		Args:                       knownCommand,
		RunE:                       showHelp,
	}
	root.SetVersionTemplate("darter {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newInfoCommand(), newSelftestCommand(), newBenchCommand(), newSendCommand(), newRecvCommand(),
		newDATCommand(), newNDCommand(), newRunCommand(), newAgentCommand(), newFabricCommand(), newDoctorCommand(), newIPoIBCommand(), newVersionCommand())
	addStandardCommands(root)
	return root
}

// oneLine makes text from anywhere safe for a terminal.
func oneLine(text string) string { return printable.Line(strings.ReplaceAll(text, "\n", "; ")) }
