package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/display"
	"github.com/darter-rdma/darter/internal/printable"
)

// An Order is what the rows are sorted by. It is the value of a flag.
type Order string

// The orders. All but ByName put the greatest first.
const (
	ByTraffic  Order = "traffic"
	BySent     Order = "sent"
	ByReceived Order = "received"
	ByErrors   Order = "errors"
	ByName     Order = "name"
)

// Orders lists them all. Their initials differ, and are their keys in the terminal.
var Orders = []Order{ByTraffic, BySent, ByReceived, ByErrors, ByName}

func (o Order) weight(rate diag.Rate) float64 {
	switch o {
	case BySent:
		return orZero(rate.BytesSent)
	case ByReceived:
		return orZero(rate.BytesReceived)
	case ByErrors:
		return orZero(rate.Errors)
	case ByName:
		return 0
	default:
		return BothWays(rate)
	}
}

// A View says how to lay out an update. It is a plain value.
type View struct {
	// Order is that of the rows.
	Order Order
	// PerHost gives a row to each host, and not to each port.
	PerHost bool
}

// A row's text is safe for a terminal.
type row struct {
	host, port string
	rate       diag.Rate
}

// A table is an update, laid out.
type table struct {
	summary              string
	rows                 []row
	silent               []string // a line for each way in which agents failed
	hostWidth, portWidth int
}

const maxPortWidth = 24 // so that one device's long name doesn't push all figures off the screen

func (v View) table(update *Update) table {
	t := table{hostWidth: len("HOST"), portWidth: len("PORT"), silent: silentHosts(update)}
	answering := 0
	for _, host := range update.Hosts {
		if host.Failure == nil {
			answering++
			t.rows = append(t.rows, v.rows(host)...)
		}
	}
	slices.SortStableFunc(t.rows, func(a, b row) int { return cmp.Compare(v.Order.weight(b.rate), v.Order.weight(a.rate)) })
	for _, r := range t.rows {
		t.hostWidth = max(t.hostWidth, uniseg.StringWidth(r.host))
		t.portWidth = max(t.portWidth, uniseg.StringWidth(r.port))
	}
	total := update.Total()
	t.summary = fmt.Sprintf("%s  %d of %d hosts  sent %s  received %s  errors %s", update.Time.Format("15:04:05"),
		answering, len(update.Hosts), display.Scaled(total.BytesSent, "B/s"), display.Scaled(total.BytesReceived, "B/s"),
		display.Scaled(total.Errors, "/s"))
	return t
}

func (v View) rows(host Host) (rows []row) {
	name := printable.Line(host.Name)
	switch {
	case len(host.Ports) == 0:
		return []row{{host: name, port: "-"}}
	case v.PerHost:
		return []row{{name, "all", host.Total()}}
	}
	for _, port := range host.Ports {
		number := fmt.Sprintf("/%d", port.Port)
		rows = append(rows, row{name, shortened(printable.Line(port.Adapter), maxPortWidth-len(number)) + number, port})
	}
	return rows
}

// silentHosts names the hosts of each kind of failure, with the first one's reason.
func silentHosts(update *Update) (lines []string) {
	var kinds []*diag.Failure
	names := make(map[string][]string)
	for _, host := range update.Hosts {
		if host.Failure == nil {
			continue
		}
		if names[host.Failure.ID] == nil {
			kinds = append(kinds, host.Failure)
		}
		names[host.Failure.ID] = append(names[host.Failure.ID], host.Name)
	}
	for _, kind := range kinds {
		lines = append(lines, printable.Line(fmt.Sprintf("%s: %s: %s", kind.ID, display.Names(names[kind.ID]), kind.Reason)))
	}
	return lines
}

func (t table) header() string {
	return t.line("HOST", "PORT", "SENT", "RECEIVED", "PKT/S OUT", "PKT/S IN", "ERRORS/S")
}

func (t table) text(r row) string {
	return t.line(r.host, r.port, display.Scaled(r.rate.BytesSent, "B/s"), display.Scaled(r.rate.BytesReceived, "B/s"),
		display.Scaled(r.rate.PacketsSent, ""), display.Scaled(r.rate.PacketsReceived, ""), display.Scaled(r.rate.Errors, ""))
}

func (t table) line(host, port string, figures ...string) string {
	var line strings.Builder
	line.WriteString(padded(host, t.hostWidth) + "  " + padded(port, t.portWidth))
	for _, figure := range figures {
		fmt.Fprintf(&line, " %10s", figure)
	}
	return line.String()
}

func padded(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-uniseg.StringWidth(text)))
}

func shortened(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	const mark = "..."
	end := 0
	for characters := uniseg.NewGraphemes(text); characters.Next(); {
		if width -= characters.Width(); width < len(mark) {
			break
		}
		_, end = characters.Positions()
	}
	return text[:end] + mark
}

// Text returns an update as lines that are safe for a terminal, and a blank one.
func (v View) Text(update *Update) string {
	t := v.table(update)
	lines := append([]string{t.summary}, t.silent...)
	lines = append(lines, t.header())
	for _, r := range t.rows {
		lines = append(lines, t.text(r))
	}
	return strings.Join(lines, "\n") + "\n\n"
}
