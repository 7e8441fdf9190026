package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/rig"
)

func askCobra(aliases ...string) func(args ...string) (string, error) {
	return func(args ...string) (string, error) {
		root := &cobra.Command{Use: "darter", Short: "The whole", CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}}
		send := &cobra.Command{
			Use: "send FILE", Short: "A part", Aliases: aliases, Run: func(*cobra.Command, []string) {},
			Long:    "It's prose,\n.even here.\n\n  a   table",
			Example: "  darter send a\\ b\n\n  darter send --to c",
		}
		send.Flags().StringP("to", "t", "", "send to `HOST`")
		root.PersistentFlags().Bool("json", false, "print JSON")
		root.AddCommand(send)
		var help strings.Builder
		root.SetOut(&help)
		root.SetArgs(args)
		err := root.Execute()
		return help.String(), err
	}
}

func TestPages(t *testing.T) {
	pages, err := readPages(askCobra(), []string{"darter"}, "")
	rig.Check(t, err)
	manual := make(map[string]string)
	for _, p := range pages {
		manual[p.name()] = string(p.roff("v1.2.3", time.Date(2026, 5, 4, 0, 0, 0, 0, time.UTC)))
	}
	for name, parts := range map[string][]string{
		"darter": {`.TH DARTER 1 2026-05-04 "Darter v1.2.3"`, `darter \- The whole`, ".BR darter\\-send (1)\nA part\n"},
		"darter-send": {
			`darter\-send \- A part`, `\fBdarter send\fR FILE [flags]`, ".PP\nIt\\(aqs prose,\n\\&.even here.\n.PP\n.EX\n  a   table\n.EE\n",
			".B \\-t, \\-\\-to HOST\nsend to HOST\n", ".B \\-\\-json\nprint JSON\n", ".EX\ndarter send a\\e b\n\ndarter send \\-\\-to c\n.EE\n", ".BR darter (1)",
		},
	} {
		for _, part := range parts {
			if !strings.Contains(manual[name], part) {
				t.Errorf("%s lacks %q:\n%s", name, part, manual[name])
			}
		}
	}
}

func TestUnknownSectionIsNotDropped(t *testing.T) {
	if _, err := readPages(askCobra("put"), []string{"darter"}, ""); err == nil || !strings.Contains(err.Error(), "Aliases:") {
		t.Errorf("the error is %v, want one that names the section", err)
	}
}

func FuzzHelp(f *testing.F) {
	for _, args := range [][]string{{"--help"}, {"send", "--help"}} {
		help, err := askCobra()(args...)
		rig.Check(f, err)
		f.Add(help)
	}
	ownMacro := regexp.MustCompile(`^\.(TH|SH|PP|TP|EX|EE|BR?|br|nr|nh|ad)( |$)`)
	f.Fuzz(func(t *testing.T, help string) {
		p := &page{path: []string{"darter"}}
		if p.parse(help) != nil {
			return
		}
		for line := range strings.SplitSeq(string(p.roff("v1", time.Time{})), "\n") {
			if strings.IndexAny(line, ".'") == 0 && !ownMacro.MatchString(line) {
				t.Fatalf("the text has become the request %q", line)
			}
		}
	})
}
