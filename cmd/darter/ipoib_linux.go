package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/ipoib"
)

func runIPoIB(cmd *cobra.Command, flags *ipoibFlags) (err error) {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	signal.Ignore(syscall.SIGPIPE) // the interface outlasts whoever read its first line

	device, err := flags.device.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	flags.Warn = func(text string) { fmt.Fprintf(cmd.ErrOrStderr(), "darter: %s\n", oneLine(text)) }
	iface, err := ipoib.Open(device, flags.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iface.Close()) }()

	show := func(asText func(io.Writer, *ipoib.Report)) {
		report, err := iface.Report()
		if err != nil {
			flags.Warn(err.Error())
		}
		out := bufio.NewWriter(cmd.OutOrStdout()) // so that the reports of several commands don't mix
		if flags.json {
			_ = json.NewEncoder(out).Encode(report)
		} else {
			asText(out, &report)
		}
		_ = out.Flush() // as with SIGPIPE
	}
	show(printInterface)
	ended := make(chan error, 1)
	go func() { ended <- iface.Run(cmd.Context()) }()
	for {
		select {
		case <-asked:
			show(printQueues)
		case err := <-ended:
			show(printQueues)
			return err
		}
	}
}

func printInterface(w io.Writer, r *ipoib.Report) {
	fmt.Fprintf(w, "%s is up: mtu %d, queues %d, GID %v, group %v\nlink address %s\n", r.Name, r.MTU, len(r.Queues), r.GID, r.Group, r.LinkAddress)
}

func printQueues(w io.Writer, r *ipoib.Report) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(label string, value func(queue int) uint64) {
		fmt.Fprintf(table, "%-18s\t", label)
		for queue := range r.Queues {
			fmt.Fprintf(table, "%d\t", value(queue))
		}
		fmt.Fprintln(table)
	}
	row("queue", func(queue int) uint64 { return uint64(queue) })
	row("cpu", func(queue int) uint64 { return uint64(r.Queues[queue].Core) })
	for counter := range ipoib.Counters {
		row(counter.String(), func(queue int) uint64 { return r.Queues[queue].Counters[counter.String()] })
	}
	_ = table.Flush() // w keeps the error
	var unusual []string
	for _, name := range slices.Sorted(maps.Keys(r.Device)) {
		if r.Device[name] > 0 {
			unusual = append(unusual, fmt.Sprintf("%s=%d", name, r.Device[name]))
		}
	}
	printList(w, "neighbours", []string{fmt.Sprint(r.Neighbours)})
	printList(w, "device", unusual)
}
