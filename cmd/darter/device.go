package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/transport"
)

// defineTransport adds --transport, for a command that takes one.
func defineTransport(cmd *cobra.Command, name *string, verb, byDefault string) {
	cmd.Flags().StringVar(name, "transport", "",
		fmt.Sprintf("%s `NAME`, one of %s (default %s)", verb, strings.Join(transport.Names(), ", "), byDefault))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("transport",
		cobra.FixedCompletions(transport.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

// defineAdapter adds --device, and the flags that say how any adapter is opened.
func defineAdapter(cmd *cobra.Command, adapter *string, usage string) {
	cmd.Flags().Func("device", usage, func(name string) error {
		if name == "" { // as from a shell variable that isn't set
			return errors.New("name an adapter, such as mlx5_0")
		}
		if transport.Check(name) == nil {
			return fmt.Errorf("that is no adapter; write --transport %s", name)
		}
		*adapter = name
		return nil
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("device", completeAdapter))
	for _, flag := range []struct {
		name, usage string
		setting     transport.Setting
	}{
		{"traffic-class", "mark an adapter's packets with `N`, which is 4 times the DSCP", transport.TrafficClass},
		{"service-level", "send at InfiniBand's service level `N`", transport.ServiceLevel},
		{"partition-key", "insist on InfiniBand's partition `KEY`, such as 0x8012", transport.PartitionKey},
	} {
		cmd.Flags().Func(flag.name, flag.usage, flag.setting.Set)
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.name, cobra.NoFileCompletions))
	}
}

func completeAdapter(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	devices, _ := transport.Devices(transport.Hardware)
	for _, d := range devices {
		names = append(names, d.Adapter)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// settleDevice checks --transport and --device, of which the second implies the first.
func settleDevice(d *transport.Device) error {
	if err := transport.Check(d.Transport); d.Transport != "" && err != nil {
		return fmt.Errorf("the transport %q is %w", d.Transport, err)
	}
	if d.Adapter == "" {
		return nil
	}
	if d.Transport != "" && d.Transport != transport.Hardware {
		return fmt.Errorf("--device is given, but the transport %s has none; drop one of them", d.Transport)
	}
	d.Transport = transport.Hardware
	return nil
}
