package main

import (
	"encoding/json"
	"fmt"
	"io"
)

// A scoreboard prints verdicts as they come.
type scoreboard struct {
	out        io.Writer
	json       bool
	ucxVersion string
	total, met int
}

const (
	goalColumns    = "%-9s  %-5s  %-7s  %7v  "
	verdictColumns = "%6s  %4v  %-22s  %13s  %13s  %8s%s\n"
)

func (s *scoreboard) begin(on cores) {
	if !s.json {
		fmt.Fprintf(s.out, "How many times as fast Darter is as UCX %s, on CPUs %d and %d\n\n", s.ucxVersion, on[0], on[1])
		fmt.Fprintf(s.out, goalColumns+verdictColumns,
			"transport", "op", "mode", "bytes", "ratio", "goal", "range", "Darter", "UCX", "distance", "")
	}
}

func (s *scoreboard) add(v verdict) error {
	s.total++
	remark := "  SHORT"
	if v.Met {
		s.met, remark = s.met+1, ""
	}
	if s.json {
		return json.NewEncoder(s.out).Encode(struct {
			verdict
			UCXVersion string `json:"ucx_version"`
		}{v, s.ucxVersion})
	}
	fmt.Fprintf(s.out, goalColumns, v.Transport, v.Op, v.Mode, v.Size)
	if v.Error != "" {
		_, err := fmt.Fprintf(s.out, "not measured: %s\n", v.Error)
		return err
	}
	_, err := fmt.Fprintf(s.out, verdictColumns, fmt.Sprintf("%.2f", v.Ratio), v.Goal,
		fmt.Sprintf("%.2f to %.2f, n=%d", v.Lowest, v.Highest, v.Pairs),
		v.withUnit(v.Darter), v.withUnit(v.UCX), fmt.Sprintf("%.0f ns", v.Distance), remark)
	return err
}

func (s *scoreboard) end() error {
	if s.met < s.total {
		return fmt.Errorf("only %d of %d goals met", s.met, s.total)
	}
	if !s.json {
		fmt.Fprintf(s.out, "\n%d of %d goals met\n", s.met, s.total)
	}
	return nil
}

func (g goal) withUnit(figure float64) string {
	switch {
	case g.Mode == latency:
		return fmt.Sprintf("%.3f µs", figure)
	case g.Size < 1<<10:
		return fmt.Sprintf("%.2f M/s", figure/1e6)
	}
	return fmt.Sprintf("%.2f GB/s", figure*float64(g.Size)/1e9)
}
