package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"
)

// Left alone, roff turns hyphens and quotes into characters that a shell doesn't take.
var escapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n\\&.")

func escape(text string) string { return escapes.Replace("\n" + text)[1:] }

// roff returns the page in the macros of man(7).
func (p *page) roff(version string, date time.Time) []byte {
	var out bytes.Buffer
	printf := func(format string, texts ...string) {
		args := make([]any, len(texts))
		for i, text := range texts {
			args[i] = escape(text)
		}
		fmt.Fprintf(&out, format+"\n", args...)
	}
	fmt.Fprintf(&out, ".TH %s 1 %s \"Darter %s\"\n.nr HY 0\n.nh\n.ad l\n", escape(strings.ToUpper(p.name())), date.Format(time.DateOnly), version)
	printf(".SH NAME\n%s \\- %s", p.name(), p.summary)
	printf(".SH SYNOPSIS")
	for _, line := range p.usage {
		command := strings.Join(p.path, " ")
		printf("\\fB%s\\fR%s\n.br", command, strings.TrimPrefix(line, command))
	}
	if p.description != p.summary {
		printf(".SH DESCRIPTION")
		for paragraph := range strings.SplitSeq(p.description, "\n\n") {
			if strings.HasPrefix(paragraph, "\t") || strings.Contains(paragraph, "  ") { // a table or a command
				printf(".PP\n.EX\n%s\n.EE", paragraph)
			} else {
				printf(".PP\n%s", paragraph)
			}
		}
	}
	if len(p.commands) > 0 {
		printf(".SH COMMANDS")
	}
	for _, command := range p.commands {
		printf(".TP\n.BR %s (1)\n%s", p.name()+"-"+command.term, command.meaning)
	}
	printf(".SH OPTIONS")
	for _, flag := range p.flags {
		printf(".TP\n.B %s\n%s", flag.term, flag.meaning)
	}
	if len(p.examples) > 0 {
		printf(".SH EXAMPLES\n.EX\n%s\n.EE", strings.TrimSpace(strings.Join(p.examples, "\n")))
	}
	printf(".SH SEE ALSO")
	if parent := p.path[:len(p.path)-1]; len(parent) > 0 {
		printf(".BR %s (1),", strings.Join(parent, "-"))
	}
	printf("%s", "https://github.com/darter-rdma/darter/tree/main/docs")
	return out.Bytes()
}
