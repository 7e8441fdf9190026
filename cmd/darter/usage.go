package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// completionHelp replaces cobra's advice, which writes to folders that are root's or may be missing.
var completionHelp = map[string]string{
	"bash": `Print the completion script for bash. It needs the package bash-completion.
The first command loads it into this shell, and the second into your later ones:

	source <(darter completion bash)
	echo 'source <(darter completion bash)' >> ~/.bashrc`,
	"zsh": `Print the completion script for zsh. The first command loads it into this shell, and the
second into your later ones. Leave compinit out if your ~/.zshrc runs it already.

	autoload -U compinit && compinit && source <(darter completion zsh)
	echo 'autoload -U compinit && compinit && source <(darter completion zsh)' >> ~/.zshrc`,
	"fish": `Print the completion script for fish.
The first command loads it into this shell, and the others into your later ones:

	darter completion fish | source
	mkdir -p ~/.config/fish/completions
	darter completion fish > ~/.config/fish/completions/darter.fish`,
}

// addStandardCommands adds cobra's help and completion, and has them refuse an
// unknown argument, which they would answer with help and success.
func addStandardCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = knownTopic
		case "completion":
			cmd.Args, cmd.RunE = knownShell, showHelp // cobra checks only what it can run
			for _, shell := range cmd.Commands() {
				shell.Long = cmp.Or(completionHelp[shell.Name()], shell.Long)
			}
		}
	}
}

func showHelp(cmd *cobra.Command, _ []string) error { return failed(cmd.Help()) }

// knownCommand stands in for cobra's check, whose error takes several lines.
func knownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

func knownTopic(help *cobra.Command, args []string) error {
	topic, rest, err := help.Root().Find(args)
	if err != nil {
		return err
	}
	return knownCommand(topic, rest)
}

func knownShell(completion *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var shells []string
	for _, shell := range completion.Commands() {
		shells = append(shells, shell.Name())
	}
	return fmt.Errorf("unknown shell %q; use one of %s", args[0], strings.Join(shells, ", "))
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments, but got %q", cmd.Name(), args[0])
	}
	return nil
}

// explainFlagError replaces a parser's complaint about a value with what to write.
func explainFlagError(_ *cobra.Command, err error) error {
	complaint := errors.Unwrap(err)
	if complaint == nil {
		return err
	}
	var cure string
	switch number, isNumber := errors.AsType[*strconv.NumError](complaint); {
	case errors.Is(complaint, strconv.ErrRange):
		cure = "the number is far out of range"
	case isNumber && number.Func == "ParseBool":
		cure = "write true or false, or no value"
	case isNumber:
		cure = fmt.Sprintf("write a whole number in place of %q", number.Num)
	case errors.As(complaint, new(*csv.ParseError)):
		cure = "write a list with commas, and no quotes"
	case strings.HasPrefix(complaint.Error(), "time: "): // its errors have no exported type
		cure = "write a time with its unit, as in 200ms or 5s"
	default:
		return err
	}
	return errors.New(strings.TrimSuffix(err.Error(), complaint.Error()) + cure)
}
