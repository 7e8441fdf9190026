package main

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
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
		Short: "List the transports and adapters, and what each can do here",
		Long: `List the capabilities and limits of each transport and adapter, and the addresses
worth advertising to a peer on another host, or the reason why it is unusable here.
With --peer, the addresses are for that host, and it says which one a connection
takes, and why. On RoCE, that is the GID. Nothing is sent.`,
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
			return failed(printJSON(cmd.OutOrStdout(), report))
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
			fmt.Fprintf(&text, "%s: unusable: %s\n", oneLine(d.String()), oneLine(d.Reason))
			continue
		}
		var addresses []string
		for _, address := range d.Addresses {
			addresses = append(addresses, address.String())
		}
		if len(addresses) == 0 {
			addresses = []string{cmp.Or(oneLine(d.AddressError), "none for "+peer)}
		}
		fmt.Fprintf(&text, "%s: usable\n", oneLine(d.String()))
		if d.Adapter != "" {
			printList(&text, "wire", []string{d.Wire})
		}
		printList(&text, "addresses", addresses)
		if d.Source != nil {
			printList(&text, "source", []string{fmt.Sprintf("%v, since %s", d.Source.Address, d.Source.Reason)})
		}
		printFeatures(&text, *d.Capabilities, *d.Limits)
		text.WriteByte('\n')
	}
	_, err := io.WriteString(w, text.String())
	return err
}
