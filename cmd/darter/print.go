package main

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/info"
	"github.com/darter-rdma/darter/internal/app/registry"
	"github.com/darter-rdma/darter/internal/app/selftest"
	"github.com/darter-rdma/darter/internal/app/topology"
	"github.com/darter-rdma/darter/verbs"
)

func printJSON[R info.Report | registry.Report | selftest.Report | topology.Report | doctorReport | ndReport | clusterReport | *diag.Matrix](w io.Writer, report R) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

func printFeatures(w io.Writer, capabilities verbs.Capabilities, limits verbs.Limits) {
	var has, lacks, largest []string
	// By reflection, so that the text has the same names as the JSON.
	for field, value := range reflect.ValueOf(capabilities).Fields() {
		if value.Bool() {
			has = append(has, field.Tag.Get("json"))
		} else {
			lacks = append(lacks, field.Tag.Get("json"))
		}
	}
	for field, value := range reflect.ValueOf(limits).Fields() {
		largest = append(largest, fmt.Sprintf("%s=%d", field.Tag.Get("json"), value.Int()))
	}
	printList(w, "has", has)
	printList(w, "lacks", lacks)
	printList(w, "limits", largest)
}

// printList prints labelled items, on as many lines as they need.
func printList(w io.Writer, label string, items []string) {
	const width = 66
	for len(items) > 0 {
		line := items[0]
		for items = items[1:]; len(items) > 0 && len(line)+2+len(items[0]) <= width; items = items[1:] {
			line += "  " + items[0]
		}
		fmt.Fprintf(w, "  %-10s %s\n", label, line)
		label = ""
	}
}
