package main

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's geometry, in pixels. Its scale is logarithmic, so half as fast is as long as twice as fast.
const (
	chartTop, rowHeight       = 64, 17
	chartLeft, doublingWidth  = 300, 68
	leastRatio, greatestRatio = 0.25, 32
)

type chartRow struct {
	Y                  int
	Heading, Label     string // one of the two
	Ratio              string
	BarX, BarWidth     int
	LowX, HighX, GoalX int
	Behind, NotAWin    bool
}

type chartTick struct {
	X     int
	Ratio float64
}

func chartX(ratio float64) int {
	return chartLeft + int(math.Round(doublingWidth*math.Log2(min(max(ratio, leastRatio), greatestRatio)/leastRatio)))
}

// drawChart writes an SVG image of the goals that were measured against UCX.
func drawChart(out io.Writer, verdicts []verdict, ucxVersion string) error {
	var rows []chartRow
	add := func(row chartRow) {
		row.Y = chartTop + len(rows)*rowHeight
		rows = append(rows, row)
	}
	for _, part := range []struct{ transport, peer string }{{"shm", "shared memory"}, {"iwarp", "TCP"}, {"roce", "TCP"}} {
		chosen := slices.DeleteFunc(slices.Clone(verdicts), func(v verdict) bool {
			return v.Transport != part.transport || v.Against != againstUCX || v.Goal == 0 || v.Error != ""
		})
		if len(chosen) > 0 {
			add(chartRow{Heading: part.transport + ", against UCX's " + part.peer})
		}
		for _, v := range chosen {
			add(rowFor(v))
		}
	}
	var ticks []chartTick
	for ratio := leastRatio; ratio <= greatestRatio; ratio *= 2 {
		ticks = append(ticks, chartTick{chartX(ratio), ratio})
	}
	return chartTemplate.Execute(out, struct {
		UCXVersion string
		Height     int
		Rows       []chartRow
		Ticks      []chartTick
	}{ucxVersion, chartTop + len(rows)*rowHeight, rows, ticks})
}

func rowFor(v verdict) chartRow {
	level, end := chartX(1), chartX(v.Ratio)
	row := chartRow{
		Label: v.label(), Ratio: fmt.Sprintf("%.2f", v.Ratio), Behind: v.Ratio < 1, NotAWin: v.NotAWin != "",
		BarX: min(level, end), BarWidth: max(level-end, end-level), LowX: chartX(v.Lowest), HighX: chartX(v.Highest), GoalX: chartX(v.Goal),
	}
	if row.NotAWin {
		row.Label += " (no win)"
	}
	return row
}

func (g goal) label() string {
	size, unit := g.Size, "B"
	for _, larger := range []string{"KiB", "MiB"} {
		if size%1024 == 0 {
			size, unit = size/1024, larger
		}
	}
	parts := []string{g.Op, fmt.Sprint(size, " ", unit), g.Mode}
	if g.Blocks > 1 {
		parts[1] += fmt.Sprintf(" in %d blocks", g.Blocks)
	}
	if g.Memory == heap {
		parts = append(parts, "Go slices")
	}
	return strings.Join(parts, ", ")
}
