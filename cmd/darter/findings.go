package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/display"
)

const (
	maxPlaceLines = 12 // of one finding
	proseWidth    = 92
)

// errFindings ends a check with status 1 and no message, since the findings have been printed.
var errFindings = errors.New("there are findings")

// An unchecked is the failure of a check that couldn't run. Its status is 2, since 1 means findings.
type unchecked struct{ error }

func (u unchecked) Unwrap() error { return u.error }

func couldNotCheck(err error) error {
	if err == nil {
		return nil
	}
	return failure{unchecked{err}}
}

// verdict is what a check returns once it has printed its findings.
func verdict(findings []diag.Finding) error {
	if len(findings) > 0 {
		return errFindings
	}
	return nil
}

// printFindings prints each finding, and a last line that counts them.
func printFindings(w io.Writer, findings []diag.Finding) error {
	var text strings.Builder
	critical := 0
	for _, f := range findings {
		if f.Severity == diag.Critical {
			critical++
		}
		fmt.Fprintf(&text, "%s %s: %s\n", oneLine(strings.ToUpper(string(f.Severity))), oneLine(f.ID), oneLine(f.Summary))
		lines := foldPlaces(f.Places)
		for _, line := range lines[:min(len(lines), maxPlaceLines)] {
			fmt.Fprintf(&text, "  %s\n", line)
		}
		if more := len(lines) - maxPlaceLines; more > 0 {
			fmt.Fprintf(&text, "  and %d more, which --json lists\n", more)
		}
		fmt.Fprintf(&text, "  Cure: %s\n\n", wrapProse(oneLine(f.Cure), "\n        "))
	}
	switch len(findings) {
	case 0:
		text.WriteString("No findings.\n")
	case 1:
		fmt.Fprintf(&text, "1 finding, %d critical.\n", critical)
	default:
		fmt.Fprintf(&text, "%d findings, %d critical.\n", len(findings), critical)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// printChanges prints a line for each change, or one that says there is none.
func printChanges(w io.Writer, changes []diag.Change) error {
	places := make([]diag.Place, len(changes))
	for i, c := range changes {
		places[i] = diag.Place{Host: c.Host, GUID: c.GUID, Adapter: c.Adapter, Port: c.Port,
			Evidence: fmt.Sprintf("%s: %s -> %s", c.What, cmp.Or(c.Before, "none"), cmp.Or(c.After, "none"))}
	}
	text := "No changes.\n"
	if len(changes) > 0 {
		text = "Changes:\n  " + strings.Join(foldPlaces(places), "\n  ") + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// foldPlaces gives one line to all places that differ only in their hosts.
func foldPlaces(places []diag.Place) []string {
	var order []diag.Place
	hosts := map[diag.Place][]string{}
	for _, place := range places {
		host := place.Host
		if place.Host = ""; hosts[place] == nil {
			order = append(order, place)
		}
		hosts[place] = append(hosts[place], host)
	}
	lines := make([]string, len(order))
	for i, place := range order {
		where := display.Names(hosts[place])
		if place.GUID != 0 {
			where += fmt.Sprintf(" (%v)", place.GUID)
		}
		if place.Adapter != "" {
			where += " " + place.Adapter
		}
		if place.Port != 0 {
			where += fmt.Sprint(" port ", place.Port)
		}
		if where = strings.TrimSpace(where); where != "" {
			where += ": "
		}
		lines[i] = oneLine(where + place.Evidence)
	}
	return lines
}

func wrapProse(prose, lineBreak string) string {
	var text strings.Builder
	column := 0
	for word := range strings.FieldsSeq(prose) {
		if column > 0 && column+1+len(word) > proseWidth {
			text.WriteString(lineBreak)
			column = 0
		} else if column > 0 {
			text.WriteByte(' ')
			column++
		}
		text.WriteString(word)
		column += len(word)
	}
	return text.String()
}
