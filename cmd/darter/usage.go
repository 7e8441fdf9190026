package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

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
