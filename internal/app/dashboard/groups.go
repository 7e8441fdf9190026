package dashboard

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/display"
)

// A group is the hosts that look the same in the table. A healthy cluster of any size has a few.
type group struct {
	// Label has their names, folded.
	Label    line          `json:"label"`
	Hosts    []int         `json:"hosts"`
	Severity diag.Severity `json:"severity"`
	// Failure stands in for the lines if their agents failed.
	Failure line       `json:"failure,omitzero"`
	Lines   []portLine `json:"lines,omitzero"`
}

// A portLine is those of a host's ports that look the same.
type portLine struct {
	Ports line   `json:"ports"`
	Cells []cell `json:"cells"`
}

type cell struct {
	Text line `json:"text"`
	// Odd says how it stands out, if it does.
	Odd line `json:"odd,omitzero"`
}

// groupHosts returns the titles of the columns that have any value, and the groups: the largest
// first, as the one to compare with, and then the worst.
func groupHosts(surveyed []diag.Host, hosts []host) (titles []string, groups []*group) {
	var censuses []census
	for _, c := range columns {
		if taken := takeCensus(c, surveyed); len(taken.tallies) > 0 {
			titles, censuses = append(titles, c.title), append(censuses, taken)
		}
	}

	byLook := make(map[string]*group)
	for i, h := range surveyed {
		g := &group{Severity: hosts[i].Severity}
		if h.Inventory != nil {
			g.Lines = portLines(h.Inventory, censuses)
		} else if h.Failure != nil {
			g.Failure = linef("No report: %s", h.Failure.ID)
		}
		look := fmt.Sprintf("%q %q %q", g.Severity, g.Failure, g.Lines)
		if byLook[look] == nil {
			byLook[look], groups = g, append(groups, g)
		}
		byLook[look].Hosts = append(byLook[look].Hosts, i)
	}
	for _, g := range groups {
		names := make([]string, len(g.Hosts))
		for i, host := range g.Hosts {
			names[i] = surveyed[host].Name
		}
		g.Label = line(display.Names(names))
	}

	slices.SortStableFunc(groups, func(a, b *group) int { return len(b.Hosts) - len(a.Hosts) })
	slices.SortStableFunc(groups[min(1, len(groups)):], func(a, b *group) int {
		return cmp.Or(gravity[b.Severity]-gravity[a.Severity], a.Hosts[0]-b.Hosts[0])
	})
	return titles, groups
}

func portLines(inventory *diag.Inventory, censuses []census) (lines []portLine) {
	var names [][]string
	byLook := make(map[string]int)
	for _, s := range subjects(inventory) {
		cells := make([]cell, len(censuses))
		for i, c := range censuses {
			cells[i] = c.judge(s)
		}
		look := fmt.Sprintf("%q", cells)
		at, seen := byLook[look]
		if !seen {
			at, lines, names = len(lines), append(lines, portLine{Cells: cells}), append(names, nil)
			byLook[look] = at
		}
		name := s.name()
		if len(s.adapter.Ports) == 1 {
			name = s.adapter.Name // which folds better
		}
		names[at] = append(names[at], name)
	}
	for i := range lines {
		lines[i].Ports = line(display.Names(names[i]))
	}
	return lines
}

// A census counts one column's values, among each set of peers.
type census struct {
	column
	tallies map[string]*tally
}

type tally struct {
	counts map[string]int
	total  int
	usual  string // the commonest
	tied   bool   // with another
}

func takeCensus(c column, hosts []diag.Host) census {
	taken := census{c, make(map[string]*tally)}
	for _, h := range hosts {
		if h.Inventory == nil {
			continue
		}
		for _, s := range subjects(h.Inventory) {
			if value := c.value(s); value != "" {
				taken.tally(s).add(value)
			}
		}
	}
	return taken
}

func (c census) tally(s subject) *tally {
	var peers string
	if c.peers != nil {
		peers = c.peers(s)
	}
	if c.tallies[peers] == nil {
		c.tallies[peers] = &tally{counts: make(map[string]int)}
	}
	return c.tallies[peers]
}

func (t *tally) add(value string) {
	t.counts[value]++
	t.total++
	switch lead := t.counts[value] - t.counts[t.usual]; {
	case value == t.usual || lead > 0:
		t.usual, t.tied = value, false
	case lead == 0:
		t.tied = true
	}
}

func (c census) judge(s subject) cell {
	value := c.value(s)
	judged := cell{Text: line(value)}
	if value == "" || c.peers == nil {
		return judged
	}
	if t := c.tally(s); t.tied {
		judged.Odd = linef("%d of %d like ports have this, and no value is the commonest", t.counts[value], t.total)
	} else if value != t.usual {
		judged.Odd = linef("%d of %d like ports have %s", t.counts[t.usual], t.total, t.usual)
	}
	return judged
}
