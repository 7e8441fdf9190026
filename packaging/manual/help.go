package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A page is what cobra's help says of one command.
type page struct {
	path                 []string // from "darter" on
	summary, description string
	usage, examples      []string
	commands, flags      []entry
}

// An entry is a line of one of the help's tables.
type entry struct{ term, meaning string }

func (p *page) name() string { return strings.Join(p.path, "-") }

// readPages returns the page of a command, and those of all beneath it. Its summary is in its parent's help.
func readPages(ask func(args ...string) (string, error), path []string, summary string) ([]*page, error) {
	help, err := ask(slices.Concat(path[1:], []string{"--help"})...)
	if err != nil {
		return nil, err
	}
	p := &page{path: path}
	if err := p.parse(help); err != nil {
		return nil, fmt.Errorf("the help of %s: %w", strings.Join(path, " "), err)
	}
	firstLine, _, _ := strings.Cut(p.description, "\n")
	p.summary = cmp.Or(summary, firstLine)
	pages := []*page{p}
	for _, command := range p.commands {
		below, err := readPages(ask, slices.Concat(path, []string{command.term}), command.meaning)
		if err != nil {
			return nil, err
		}
		pages = append(pages, below...)
	}
	return pages, nil
}

var (
	commandLine = regexp.MustCompile(`^(\S+) +(.+)`)
	flagLine    = regexp.MustCompile(`^ *(-.*?)  +(.+)`)
)

func (p *page) parse(help string) error {
	description, rest, found := strings.Cut(help, "\nUsage:\n")
	if !found {
		return fmt.Errorf("it has no usage: %q", help)
	}
	p.description = strings.TrimSpace(description)
	section := "Usage:"
	for line := range strings.SplitSeq(rest, "\n") {
		text, indented := strings.CutPrefix(line, "  ")
		command, flag := commandLine.FindStringSubmatch(text), flagLine.FindStringSubmatch(text)
		switch {
		case !indented && line != "":
			section = line
		case section == "Examples:":
			p.examples = append(p.examples, text)
		case line == "":
		case section == "Usage:":
			p.usage = append(p.usage, text)
		case section == "Available Commands:" && command != nil:
			p.commands = append(p.commands, entry{command[1], command[2]})
		case strings.HasSuffix(section, "Flags:") && flag != nil:
			p.flags = append(p.flags, entry{flag[1], flag[2]})
		default:
			return fmt.Errorf("a manual page has no place for %q under %q", line, section)
		}
	}
	return nil
}
