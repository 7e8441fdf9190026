package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// A scoreboard prints verdicts as they come.
type scoreboard struct {
	out        io.Writer
	json       bool
	ucxVersion string
	verdicts   []verdict
	footnotes  []string
}

const (
	goalColumns    = "%-9s  %-7s  %-7s  %8v  %6v  %-6s  %-10s  "
	verdictColumns = "%6s  %4v  %-22s  %13s  %13s  %8s  %s\n"
)

func (s *scoreboard) begin(on cores) {
	if s.json {
		return
	}
	fmt.Fprintf(s.out, "How many times as fast Darter is, on CPUs %d and %d", on[0], on[1])
	if s.ucxVersion != "" {
		fmt.Fprintf(s.out, ", with UCX %s", s.ucxVersion)
	}
	fmt.Fprintf(s.out, "\n\n"+goalColumns+verdictColumns, "transport", "op", "mode", "bytes", "blocks", "memory", "against",
		"ratio", "goal", "range", "Darter", "baseline", "distance", "outcome")
}

func (s *scoreboard) add(v verdict) error {
	s.verdicts = append(s.verdicts, v)
	if s.json {
		return json.NewEncoder(s.out).Encode(struct {
			verdict
			UCXVersion string `json:"ucx_version,omitzero"`
		}{v, s.ucxVersion})
	}
	fmt.Fprintf(s.out, goalColumns, v.Transport, v.Op, v.Mode, v.Size, v.Blocks, v.Memory, v.Against)
	if v.Error != "" {
		_, err := fmt.Fprintf(s.out, "not measured: %s\n", v.Error)
		return err
	}
	remark, target := string(v.Outcome), fmt.Sprint(v.Goal)
	if v.Outcome == noGoal {
		target = "-"
	}
	if v.SocketBuffer != 0 {
		remark += fmt.Sprintf(", with a socket buffer of %d KiB", v.SocketBuffer>>10)
	}
	if v.NotAWin != "" {
		remark += ", but not a win *"
		s.footnotes = append(s.footnotes, v.NotAWin)
	}
	_, err := fmt.Fprintf(s.out, verdictColumns, fmt.Sprintf("%.2f", v.Ratio), target,
		fmt.Sprintf("%.2f to %.2f, n=%d", v.Lowest, v.Highest, v.Pairs),
		v.withUnit(v.Darter), v.withUnit(v.Baseline), fmt.Sprintf("%.0f ns", v.Distance), remark)
	return err
}

// end sums up, and fails if a goal is short or wasn't measured.
func (s *scoreboard) end() error {
	for _, note := range s.footnotes {
		fmt.Fprintf(s.out, "\n* Never quote this ratio as a win: %s.\n", note)
	}
	count := make(map[outcome]int)
	for _, v := range s.verdicts {
		count[v.Outcome]++
	}
	summary := fmt.Sprintf("%d of %d goals met, %d within noise, %d short", count[met], len(s.verdicts)-count[noGoal], count[withinNoise], count[short])
	switch unmeasured := count[""]; {
	case unmeasured > 0:
		return fmt.Errorf("%s, %d not measured", summary, unmeasured)
	case count[short] > 0:
		return errors.New(summary)
	case !s.json:
		fmt.Fprintf(s.out, "\n%s\n", summary)
	}
	return nil
}

func (g goal) withUnit(figure float64) string {
	switch {
	case g.Mode == latency:
		return fmt.Sprintf("%.3f µs", figure)
	case g.Against == againstOneQueue:
		return fmt.Sprintf("%.1f k/s", figure/1e3)
	case g.Size < 1<<10:
		return fmt.Sprintf("%.2f M/s", figure/1e6)
	}
	return fmt.Sprintf("%.2f GB/s", figure*float64(g.Size)/1e9)
}
