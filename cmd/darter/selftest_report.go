package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/darter-rdma/darter/internal/app/selftest"
)

// A selftestPrinter prints failures as they come, and the check under way below them.
type selftestPrinter struct {
	out     io.Writer
	err     error // of writing to out
	verbose bool
	spinner *progressbar.ProgressBar // nil unless the log is a terminal
}

func newSelftestPrinter(out io.Writer, log *os.File, flags *selftestFlags, host selftest.Host) *selftestPrinter {
	p := &selftestPrinter{out: out, verbose: flags.verbose}
	if flags.json {
		p.out = io.Discard
	}
	if term.IsTerminal(int(log.Fd())) {
		p.spinner = progressbar.NewOptions(-1, progressbar.OptionSetWriter(log),
			progressbar.OptionSetElapsedTime(false), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	locked := "unlimited"
	if host.LockedMemory >= 0 {
		locked = roundedSize(float64(host.LockedMemory))
	}
	p.printf("darter %s on %s, locked memory %s\n", host.Version, oneLine(host.Kernel), locked)
	return p
}

func (p *selftestPrinter) printf(format string, args ...any) {
	if p.spinner != nil {
		_ = p.spinner.Clear()
	}
	_, err := fmt.Fprintf(p.out, format, args...)
	p.err = cmp.Or(p.err, err)
}

func (p *selftestPrinter) Opened(r *selftest.Result) {
	var text strings.Builder
	for _, fact := range [][2]string{{"wire", r.Wire}, {"driver", r.Driver}, {"firmware", r.Firmware}, {"address", r.Address}} {
		if fact[1] != "" {
			printList(&text, fact[0], []string{oneLine(fact[1])})
		}
	}
	printFeatures(&text, r.Capabilities, r.Limits)
	p.printf("\n%s\n%s", oneLine(r.String()), &text)
}

func (p *selftestPrinter) Starting(name string) {
	if p.spinner != nil {
		p.spinner.Describe(name)
		_ = p.spinner.Add(1)
	}
}

func (p *selftestPrinter) Checked(c selftest.Check) {
	switch {
	case c.Outcome == selftest.Failed:
		p.printf("  %-10s %s\n%s", "FAILED", c.Name, indented(c.Reason))
	case p.verbose:
		p.printf("  %-10s %s\n", c.Outcome, strings.TrimSuffix(c.Name+": "+oneLine(c.Reason), ": "))
	}
}

func (p *selftestPrinter) Finished(r *selftest.Result) {
	name := oneLine(r.String())
	if r.Reason != "" {
		p.printf("\n%s: unusable: %s\n", name, oneLine(r.Reason))
		return
	}
	if !p.verbose {
		p.printSkips(r.Checks)
	}
	if r.Output != "" {
		p.printf("  printed\n%s", indented(r.Output))
	}
	ending := "in"
	if r.Outcome == selftest.Interrupted {
		ending = "until interrupted after"
	}
	p.printf("%s: %d passed, %d skipped, %d failed %s %.1f s\n", name,
		r.Count(selftest.Passed), r.Count(selftest.Skipped), r.Count(selftest.Failed), ending, r.Seconds)
}

// printSkips prints how many checks were skipped for each reason.
func (p *selftestPrinter) printSkips(checks []selftest.Check) {
	var reasons []string
	for _, c := range checks {
		if c.Outcome == selftest.Skipped {
			reasons = append(reasons, c.Reason)
		}
	}
	slices.Sort(reasons)
	for first, i := 0, 1; i <= len(reasons); i++ {
		if i == len(reasons) || reasons[i] != reasons[first] {
			p.printf("  %-10s %d, since %s\n", selftest.Skipped, i-first, oneLine(reasons[first]))
			first = i
		}
	}
}

// indented makes each line of text from anywhere safe for a terminal.
func indented(text string) string {
	var lines strings.Builder
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\t", "  "), "\n") {
		fmt.Fprintf(&lines, "%13s%s\n", "", oneLine(line))
	}
	return lines.String()
}
