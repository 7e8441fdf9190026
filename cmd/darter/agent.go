package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/agent"
	"github.com/darter-rdma/darter/internal/app/transport"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

type agentFlags struct {
	accessFlags
	certificateFlags
	listen, sysfs string
	probePort     uint16
}

func newAgentCommand() *cobra.Command {
	var flags agentFlags
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Report on this host to darter fabric and to Prometheus",
		Long: `Serve this host's adapters, ports and counters as JSON under /v1/ and as metrics at
/metrics, and take part in darter fabric probe. It changes nothing on the host.
Beyond loopback it needs a secret, the same on every host.`,
		Example: `  darter agent
  darter agent --listen :7473 --secret-file darter.secret`,
		SuggestionsMinimumDistance: 2,
		Args:                       knownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.options()
			if err != nil {
				return err
			}
			options.Ready = func(api, probes netip.AddrPort) {
				fmt.Fprintf(cmd.OutOrStdout(), "listening at %v\nanswering probes at %v\n", api, probes)
			}
			return failed(agent.Run(cmd.Context(), options))
		},
	}
	set := cmd.Flags()
	set.StringVar(&flags.listen, "listen", fmt.Sprint("127.0.0.1:", agentapi.Port), "serve at `ADDRESS`")
	set.Uint16Var(&flags.probePort, "probe-port", 0,
		fmt.Sprintf("answer probes at `PORT` (default %d beyond loopback if it is free, or else any)", agentapi.ProbePort))
	set.StringVar(&flags.sysfs, "sysfs", "", "read `DIR` in place of /sys, and the proc beside it in place of /proc")
	flags.defineCertificate(cmd)
	flags.defineSecret(cmd)
	cobra.CheckErr(errors.Join(cmd.MarkFlagDirname("sysfs"),
		cmd.RegisterFlagCompletionFunc("listen", cobra.NoFileCompletions),
		cmd.RegisterFlagCompletionFunc("probe-port", cobra.NoFileCompletions)))
	cmd.PreRunE = refuseEmpty("listen", "sysfs", "tls-cert", "tls-key")
	cmd.AddCommand(newAgentTokenCommand())
	return cmd
}

func (f *agentFlags) options() (options agent.Options, err error) {
	options = agent.Options{Sysfs: f.sysfs, ProbePort: f.probePort}
	if err := transport.CheckEnvironment(); err != nil {
		return options, err
	}
	if options.Secret, err = f.secret(); err != nil {
		return options, err
	}
	if options.Listen, err = net.ResolveTCPAddr("tcp", f.listen); err != nil {
		return options, fmt.Errorf("--listen takes host:port, such as :%d: %w", agentapi.Port, err)
	}
	if options.Secret == nil && !options.Listen.IP.IsLoopback() {
		return options, fmt.Errorf("%q is beyond loopback, where an agent needs a secret; make one with %s, and give "+
			"every agent and darter fabric --secret-file darter.secret", f.listen, makeSecret)
	}
	options.TLS, err = f.serverTLS()
	return options, err
}

func newAgentTokenCommand() *cobra.Command {
	var flags accessFlags
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print the bearer token with which Prometheus reads agents",
		Long: `Print the bearer token of the agents that have a secret. It lets Prometheus or curl read
them, can't start a probe, and doesn't give the secret away.`,
		Example:           "  darter agent token --secret-file darter.secret > darter.token",
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			secret, err := flags.secret()
			if err != nil {
				return err
			}
			if secret == nil {
				return errors.New("give the agents' --secret-file; an agent without a secret needs no token")
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), agentapi.Token(secret, agentapi.ReadToken))
			return failed(err)
		},
	}
	flags.defineSecret(cmd)
	return cmd
}
