package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/darter-rdma/darter/internal/app/bench"
)

const (
	benchRow    = "%-12s  %-8s  %-7s  %9s  %7v  %6v  %9s  %9s  %8s  %8s\n"
	benchLegend = `
Latency is from issue to completion for read, atomic, get and fadd, and otherwise half
a round trip. M is 10^6 and GB is 10^9 bytes. Every case's bytes were verified.
`
)

// A benchReport prints results as they come, and a progress bar below them.
type benchReport struct {
	out, log io.Writer
	json     bool
	headed   bool
	bar      *progressbar.ProgressBar // nil unless log is a terminal
}

func newBenchReport(out io.Writer, log *os.File, asJSON bool, cases int) *benchReport {
	r := &benchReport{out: out, log: log, json: asJSON}
	if term.IsTerminal(int(log.Fd())) {
		// It is drawn between the cases only, so it disturbs none.
		r.bar = progressbar.NewOptions(cases, progressbar.OptionSetWriter(log), progressbar.OptionSetWidth(24),
			progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))
	}
	return r
}

func (r *benchReport) Starting(c bench.Case, index int) {
	if r.bar != nil {
		_ = r.bar.Set(index)
		r.bar.Describe(fmt.Sprintf("%-42v", c))
	}
}

func (r *benchReport) hideProgress() {
	if r.bar != nil {
		_ = r.bar.Clear()
	}
}

func (r *benchReport) Skipped(what string, reason error) {
	r.hideProgress()
	fmt.Fprintf(r.log, "skipping %s: %s\n", what, oneLine(reason.Error()))
}

func (r *benchReport) Measured(result bench.Result) error {
	r.hideProgress()
	if r.json {
		return json.NewEncoder(r.out).Encode(result)
	}
	if !r.headed {
		r.headed = true
		fmt.Fprintf(r.out, benchRow, "transport", "op", "mode", "size", "blocks", "window", "median µs", "p99 µs", "M msg/s", "GB/s")
	}
	_, err := fmt.Fprintf(r.out, benchRow, result.Transport, result.Op, result.Mode, bench.FormatSize(result.Size),
		result.Blocks, result.Window, figure(result.Latency), figure(result.P99),
		figure(new(result.MessagesPerSecond/1e6)), figure(new(result.BytesPerSecond/1e9)))
	return err
}

func (r *benchReport) finish(legend string) error {
	r.hideProgress()
	if r.json {
		return nil
	}
	_, err := io.WriteString(r.out, legend)
	return err
}

// figure writes a value with three decimals, or more if they would hide it.
func figure(value *float64) string {
	switch {
	case value == nil:
		return "-"
	case *value < 0.001:
		return fmt.Sprintf("%.6f", *value)
	}
	return fmt.Sprintf("%.3f", *value)
}
