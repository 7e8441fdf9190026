package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/info"
	"github.com/darter-rdma/darter/internal/app/transport"
)

// driverPatience is how long the reading of sysfs may take, beyond the interval.
const driverPatience = 30 * time.Second

// A doctorReport is what darter doctor prints.
type doctorReport struct {
	SchemaVersion int             `json:"schema_version"`
	Findings      []diag.Finding  `json:"findings"`
	Inventory     *diag.Inventory `json:"inventory"`
}

func newDoctorCommand() *cobra.Command {
	var options diag.InspectOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong with this host's adapters and settings, and what to do",
		Long: `List this host's adapters and ports, and check their links, PCIe slots, interrupts
and error counters, and the limit on locked memory. Nothing is sent or changed.
To compare hosts with each other, use darter fabric check.

The exit status is 0 if all is well, 1 with findings, and 2 if it couldn't check.`,
		Example: `  darter doctor
  darter doctor --interval 10s
  darter doctor --sysfs /host/sys --json   # in a container that has the host's /sys there`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Interval < 0 || options.Interval > time.Hour {
				return fmt.Errorf("--interval takes a time from 0 to 1h, not %v", options.Interval)
			}
			if cmd.Flags().Changed("sysfs") && options.Sysfs == "" {
				return errors.New("--sysfs takes a directory, and is empty")
			}
			if err := transport.CheckEnvironment(); err != nil {
				return err
			}
			report, err := examineHost(cmd.Context(), options)
			switch {
			case err == nil && asJSON:
				err = printJSON(cmd.OutOrStdout(), report)
			case err == nil:
				err = printDoctorReport(cmd.OutOrStdout(), report)
			}
			return cmp.Or(couldNotCheck(err), verdict(report.Findings))
		},
	}
	cmd.Flags().StringVar(&options.Sysfs, "sysfs", "", "read `DIR` in place of /sys, and DIR/../proc in place of /proc")
	cobra.CheckErr(cmd.MarkFlagDirname("sysfs"))
	cmd.Flags().DurationVar(&options.Interval, "interval", time.Second, "watch the error counters for this `TIME`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("interval", cobra.NoFileCompletions))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object, with the whole inventory")
	return cmd
}

func examineHost(ctx context.Context, options diag.InspectOptions) (report doctorReport, err error) {
	if options.Transports, err = info.Transports(); err != nil {
		return report, err
	}
	ctx, cancel := context.WithTimeout(ctx, options.Interval+driverPatience)
	defer cancel()
	inventory, err := diag.Inspect(ctx, options)
	if errors.Is(err, context.DeadlineExceeded) {
		return report, fmt.Errorf("sysfs gave no answer in %v; an adapter's driver may hang, so see dmesg", driverPatience)
	} else if err != nil {
		return report, err
	}
	findings := diag.Check(&diag.Snapshot{Hosts: []diag.Host{{Name: inventory.Hostname, Inventory: inventory}}})
	return doctorReport{diag.SchemaVersion, findings, inventory}, nil
}

func printDoctorReport(w io.Writer, report doctorReport) error {
	var text strings.Builder
	if len(report.Inventory.Adapters) == 0 {
		text.WriteString("This host has no RDMA adapter.\n")
	}
	for _, a := range report.Inventory.Adapters {
		facts := []string{ifKnown("board %s", a.Board), ifKnown("firmware %s", a.Firmware),
			ifKnown("driver %s", strings.TrimSpace(a.Driver+" "+a.DriverVersion))}
		if p := a.PCIe; p != nil {
			facts = append(facts, ifKnown("PCIe x%d", p.Width)+ifKnown(" at %g GT/s", p.Speed))
			if p.NUMANode >= 0 {
				facts = append(facts, fmt.Sprint("NUMA node ", p.NUMANode))
			}
		}
		fmt.Fprintf(&text, "%s: %s\n", oneLine(a.Name), joinKnown(facts...))
		for _, p := range a.Ports {
			if p.State == "down" {
				p.Rate = 0 // a default, of no link
			}
			fmt.Fprintf(&text, "  port %d: %s\n", p.Number, joinKnown(p.State, p.LinkLayer, ifKnown("%g Gb/s", p.Rate),
				ifKnown("LID %d", p.LID), p.Interface, ifKnown("MTU %d", p.MTU)))
		}
	}
	var usable []string
	for _, t := range report.Inventory.Transports {
		if t.Usable {
			usable = append(usable, strings.TrimSpace(t.Name+" "+t.Adapter))
		}
	}
	fmt.Fprintf(&text, "Darter can use: %s\n\n", joinKnown(usable...))
	if _, err := io.WriteString(w, text.String()); err != nil {
		return err
	}
	return printFindings(w, report.Findings)
}

func ifKnown[T comparable](format string, value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprintf(format, value)
}

func joinKnown(facts ...string) string {
	var known []string
	for _, fact := range facts {
		if fact != "" {
			known = append(known, strings.TrimSpace(fact))
		}
	}
	return cmp.Or(oneLine(strings.Join(known, ", ")), "nothing is known")
}
