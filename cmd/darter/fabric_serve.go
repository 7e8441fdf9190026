package main

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/app/dashboard"
)

const defaultPageAddress = "127.0.0.1:7474"

type serveFlags struct {
	clusterFlags
	certificateFlags
	listen                  string
	interval, checkInterval time.Duration
}

func newFabricServeCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a web page of the cluster",
		Long: `Serve a web page with the cluster's findings, hosts, live rates, probes and topology,
and print its address. With a secret, that has a token, which readers need.
Beyond loopback it needs the secret. Probes run only when a reader asks.`,
		Example:           `  darter fabric serve --hosts 'node[01-64]' --secret-file darter.secret`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE:           refuseEmpty("listen", "tls-cert", "tls-key"),
		RunE:              func(cmd *cobra.Command, _ []string) error { return flags.serve(cmd) },
	}
	flags.define(cmd)
	set := cmd.Flags()
	set.StringVar(&flags.listen, "listen", defaultPageAddress, "serve the page at `ADDRESS`")
	flags.defineCertificate(cmd)
	set.DurationVar(&flags.interval, "interval", 2*time.Second, "read the counters every `TIME`")
	set.DurationVar(&flags.checkInterval, "check-interval", 30*time.Second, "check the cluster every `TIME`")
	for _, name := range []string{"listen", "interval", "check-interval"} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions))
	}
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) error {
	agents, err := f.options()
	if err != nil {
		return err
	}
	options, address, err := f.pageOptions(agents.Secret)
	if err != nil {
		return err
	}
	cluster, err := diag.NewCluster(agents)
	if err != nil {
		return err
	}
	defer func() { _ = cluster.Close() }()
	agents.Timeout = readingTimeout(cmd, agents.Timeout, f.interval)
	counters, err := diag.NewCluster(agents)
	if err != nil {
		return err
	}
	defer func() { _ = counters.Close() }()
	options.Cluster, options.Counters = cluster, counters

	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return failed(fmt.Errorf("%w; choose another address with --listen", err))
	}
	fmt.Fprintln(cmd.OutOrStdout(), f.pageURL(listener.Addr().(*net.TCPAddr), options))
	if !address.IP.IsLoopback() && options.TLS == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "darter: without --tls-cert, the page and its token cross the network in the clear")
	}
	return failed(dashboard.Serve(cmd.Context(), listener, options))
}

func (f *serveFlags) pageOptions(secret []byte) (options dashboard.Options, address *net.TCPAddr, err error) {
	options = dashboard.Options{Secret: secret, Interval: f.interval, CheckInterval: f.checkInterval}
	if err := checkInterval("--interval", f.interval, leastInterval); err != nil {
		return options, nil, err
	}
	if err := checkInterval("--check-interval", f.checkInterval, time.Second); err != nil {
		return options, nil, err
	}
	if address, err = net.ResolveTCPAddr("tcp", f.listen); err != nil {
		return options, nil, fmt.Errorf("--listen takes host:port, such as %s: %w", defaultPageAddress, err)
	}
	if secret == nil && !address.IP.IsLoopback() {
		return options, nil, fmt.Errorf("%q is beyond loopback, where the page needs a secret; give the agents' --secret-file", f.listen)
	}
	options.TLS, err = f.serverTLS()
	return options, address, err
}

// pageURL returns what a reader opens.
func (f *serveFlags) pageURL(at *net.TCPAddr, options dashboard.Options) string {
	host := at.IP.String()
	if given, _, _ := net.SplitHostPort(f.listen); at.IP.IsUnspecified() {
		if name, err := os.Hostname(); err == nil {
			host = name
		}
	} else if options.TLS != nil {
		host = given // which the certificate is likelier to have
	}
	page := url.URL{Scheme: "http", Host: net.JoinHostPort(host, strconv.Itoa(at.Port)), Path: "/"}
	if options.TLS != nil {
		page.Scheme = "https"
	}
	if options.Secret != nil {
		page.Fragment = "token=" + dashboard.Token(options.Secret)
	}
	return page.String()
}
