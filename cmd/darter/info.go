package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/info"
	"github.com/darter-rdma/darter/internal/app/transport"
)

func newInfoCommand() *cobra.Command {
	var asJSON bool
	var peerText string
	cmd := &cobra.Command{
		Use:   "info",
		Short: "List the transports, and what each can do here",
		Long: `List each transport's capabilities, limits and the addresses worth advertising
to a peer on another host, or the reason why it is unusable here. With --peer, the
addresses are for that host, and it says which one a connection takes, and why. On
RoCE, that is the GID. Nothing is sent.`,
		Example: `  darter info
  darter info --peer 10.1.0.2
  darter info --json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := transport.CheckEnvironment(); err != nil {
				return err
			}
			peer, err := netip.ParseAddr(peerText)
			if cmd.Flags().Changed("peer") && (err != nil || peer.IsUnspecified() || peer.IsMulticast()) {
				return fmt.Errorf("--peer takes a host's IP address, without a port, not %q", peerText)
			}
			report, err := info.Gather(peer.Unmap())
			if err != nil {
				return failed(err)
			}
			if !asJSON {
				return failed(printInfo(cmd.OutOrStdout(), report, cmp.Or(peerText, "a peer on another host")))
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return failed(encoder.Encode(report))
		},
	}
	cmd.Flags().StringVar(&peerText, "peer", "", "choose the addresses for the host at `IP`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("peer", cobra.NoFileCompletions))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

func printInfo(w io.Writer, report info.Report, peer string) error {
	var text strings.Builder
	for _, d := range report.Devices {
		if !d.Usable {
			fmt.Fprintf(&text, "%s: unusable: %s\n", d.Name, oneLine(d.Reason))
			continue
		}
		var addresses, has, lacks, limits []string
		for _, address := range d.Addresses {
			addresses = append(addresses, address.String())
		}
		if len(addresses) == 0 {
			addresses = []string{cmp.Or(oneLine(d.AddressError), "none for "+peer)}
		}
		// By reflection, so that the text has the same names as the JSON.
		for field, value := range reflect.ValueOf(*d.Capabilities).Fields() {
			if value.Bool() {
				has = append(has, field.Tag.Get("json"))
			} else {
				lacks = append(lacks, field.Tag.Get("json"))
			}
		}
		for field, value := range reflect.ValueOf(*d.Limits).Fields() {
			limits = append(limits, fmt.Sprintf("%s=%d", field.Tag.Get("json"), value.Int()))
		}
		fmt.Fprintf(&text, "%s: usable\n", d.Name)
		printList(&text, "addresses", addresses)
		if d.Source != nil {
			printList(&text, "source", []string{fmt.Sprintf("%v, since %s", d.Source.Address, d.Source.Reason)})
		}
		printList(&text, "has", has)
		printList(&text, "lacks", lacks)
		printList(&text, "limits", limits)
		text.WriteByte('\n')
	}
	_, err := io.WriteString(w, text.String())
	return err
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
