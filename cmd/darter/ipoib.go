package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/ipoib"
	"github.com/darter-rdma/darter/internal/app/transport"
)

type ipoibFlags struct {
	ipoib.Options
	device         transport.Device
	batching, json bool
}

func newIPoIBCommand() *cobra.Command {
	var flags ipoibFlags
	cmd := &cobra.Command{
		Use:   "ipoib",
		Short: "Make a network interface whose packets travel as datagrams",
		Long: `Make a network interface whose packets travel as a device's datagrams, in the form of
IP over InfiniBand, until interrupted. It needs Linux, and root or CAP_NET_ADMIN; --netns
also needs CAP_SYS_ADMIN. It prints the counters of each queue at the signal USR1, and when it ends.`,
		Example: `  darter ipoib --transport roce --name ib0 --addr 10.7.0.1/24
  darter ipoib --transport shm --netns blue --name ib0 --addr 10.7.0.2/24,fd07::2/64
  darter ipoib --device mlx5_0 --name ib9 --addr 10.7.0.3/24 --cpus 4-7`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           refuseEmpty("netns"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.settle(cmd); err != nil {
				return err
			}
			return failed(runIPoIB(cmd, &flags))
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.device.Transport, "transport", "", "send over `NAME`, one of shm, roce, "+transport.Hardware)
	defineAdapter(cmd, &flags.device.Adapter, "send over the `ADAPTER`")
	set.StringVar(&flags.Name, "name", "", "call the interface `IFACE`")
	set.Func("addr", "give it the address `CIDR`, or several with commas", flags.addAddresses)
	set.StringVar(&flags.Namespace, "netns", "", "make it in the network namespace `NAME` of ip netns, or at that path")
	set.Func("group", "join the link that has the multicast `ADDRESS` as its broadcast group", flags.setGroup)
	set.IntVar(&flags.Queues, "queues", 0, "have `N` queues (default one for each of --cpus, or for each CPU up to 4)")
	set.Func("cpus", "pin the queues' workers to the CPUs in `LIST`, such as 2,4-6, in turn", flags.addCores)
	set.BoolVar(&flags.batching, "batching", true, "move packets in batches, and split and coalesce TCP segments")
	set.BoolVar(&flags.json, "json", false, "print each report as one line of JSON")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("transport",
		cobra.FixedCompletions([]string{"shm", "roce", transport.Hardware}, cobra.ShellCompDirectiveNoFileComp)))
	for _, name := range []string{"name", "addr", "group", "queues", "cpus"} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
	}
	return cmd
}

func (f *ipoibFlags) addAddresses(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return errors.New("write an address with the length of its prefix, such as 10.7.0.1/24 or fd07::1/64")
		}
		f.Addresses = append(f.Addresses, prefix)
	}
	return nil
}

func (f *ipoibFlags) setGroup(text string) error {
	group, err := netip.ParseAddr(text)
	if err != nil {
		return errors.New("write a multicast address, such as 239.192.0.7")
	}
	f.Group = group.Unmap()
	return nil
}

func (f *ipoibFlags) addCores(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(text), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || last < first {
			return errors.New("write the numbers of CPUs, or ranges of them, such as 2,4-6")
		}
		if len(f.Cores)+int(last-first) >= ipoib.MaxQueues {
			return fmt.Errorf("name at most %d CPUs, which is as many as there can be queues", ipoib.MaxQueues)
		}
		for core := first; core <= last; core++ {
			f.Cores = append(f.Cores, int(core))
		}
	}
	return nil
}

func (f *ipoibFlags) settle(cmd *cobra.Command) error {
	if err := settleDevice(&f.device); err != nil {
		return err
	}
	switch {
	case f.device.Transport == "":
		return errors.New("say what to send over: --transport shm, --transport roce, or --device and its name")
	case f.Queues == 0 && cmd.Flags().Changed("queues"):
		return fmt.Errorf("--queues is 0, but must be from 1 to %d", ipoib.MaxQueues)
	}
	f.Singly = !f.batching
	if err := f.Check(); err != nil {
		return err
	}
	return transport.CheckEnvironment()
}
