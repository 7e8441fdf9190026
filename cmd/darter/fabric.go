package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
)

func newFabricCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fabric",
		Short: "Check, probe and watch a whole cluster",
		Long: `Check, probe and watch the hosts that run darter agent, and the InfiniBand between them.
--hosts takes names with commas, ranges such as node[01-64], or @FILE, such as an MPI host file.`,
		Example: `  darter fabric check --hosts 'node[01-64]' --secret-file darter.secret
  darter fabric probe --hosts @hostfile --secret-file darter.secret`,
		SuggestionsMinimumDistance: 2,
		Args:                       knownCommand,
		RunE:                       showHelp,
	}
	cmd.AddCommand(newFabricCheckCommand(), newFabricProbeCommand(), newTopologyCommand(), newFabricTopCommand(), newFabricServeCommand())
	return cmd
}

// clusterFlags say where the agents are, and how to talk to them. Their methods' errors are in the asking.
type clusterFlags struct {
	accessFlags
	hosts       string
	timeout     time.Duration
	tls         bool
	authorities string
}

func (f *clusterFlags) define(cmd *cobra.Command) {
	set := cmd.Flags()
	set.Func("hosts", "the agents' hosts: a `LIST` of names, ranges such as node[01-64], and @FILE", func(list string) error {
		f.hosts += "," + list // a second --hosts adds to the first
		return nil
	})
	set.DurationVar(&f.timeout, "timeout", 3*time.Second, "give an agent `TIME` to answer")
	set.BoolVar(&f.tls, "tls", false, "use TLS, and trust the system's authorities")
	set.Func("tls-ca", "use TLS, and trust only the authorities in the PEM `FILE`", func(path string) error {
		if path == "" { // as from a shell variable that isn't set
			return errors.New("name a file")
		}
		f.authorities = path
		return nil
	})
	f.defineSecret(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("timeout", cobra.NoFileCompletions))
}

// open returns the cluster, which the caller must close.
func (f *clusterFlags) open() (*diag.Cluster, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	return diag.NewCluster(options)
}

// options reads the files that the flags name, which may be pipes, and so can be called only once.
func (f *clusterFlags) options() (options diag.ClusterOptions, err error) {
	if f.hosts == "" {
		return options, errors.New("name the hosts that run darter agent, as in --hosts 'node[01-64]' or --hosts @hostfile")
	}
	if options.Timeout = f.timeout; f.timeout <= 0 || f.timeout > time.Minute {
		return options, fmt.Errorf("--timeout must be above 0 and at most 1m, not %v", f.timeout)
	}
	if options.Hosts, err = diag.ParseHosts(f.hosts); err != nil {
		return options, fmt.Errorf("--hosts: %w", err)
	}
	if options.Secret, err = f.secret(); err != nil {
		return options, err
	}
	options.TLS, err = f.tlsConfig()
	return options, err
}

func (f *clusterFlags) tlsConfig() (*tls.Config, error) {
	if f.authorities == "" {
		if f.tls {
			return new(tls.Config), nil
		}
		return nil, nil
	}
	pem, err := os.ReadFile(f.authorities)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--tls-ca: %s has no certificate in PEM form", f.authorities)
	}
	return config, nil
}

// limitWalks gives this host's own walks the time that those of a cluster have.
func (f *clusterFlags) limitWalks(ctx context.Context) (context.Context, context.CancelFunc) {
	budget := agentapi.WalkBudget(f.timeout)
	return context.WithTimeoutCause(ctx, budget, fmt.Errorf("the %v for all walks ran out; raise --timeout", budget))
}

// certificateFlags give a server its certificate.
type certificateFlags struct{ certFile, keyFile string }

func (f *certificateFlags) defineCertificate(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.certFile, "tls-cert", "", "serve over TLS, with the certificate chain in the PEM `FILE`")
	cmd.Flags().StringVar(&f.keyFile, "tls-key", "", "the certificate's key is in the PEM `FILE`")
}

// serverTLS returns nil without the flags.
func (f *certificateFlags) serverTLS() (*tls.Config, error) {
	if (f.certFile == "") != (f.keyFile == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if f.certFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err != nil {
		return nil, fmt.Errorf("load --tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

// refuseEmpty returns a check that none of some flags was given "", as by a shell variable that isn't set.
func refuseEmpty(names ...string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		for _, name := range names {
			if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s needs a value", name)
			}
		}
		return nil
	}
}
